from copy import deepcopy
from itertools import combinations

import pytest
import torch
from helpers import CASCADE, FASTER, MASK, RETINA, batch, build, close, tiny, under
from mmengine.runner.checkpoint import load_state_dict

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.models import is_auxiliary
from mmdet_augfpn.models.fpn_start import complete_weights

SUBSETS = [parts for count in (1, 2, 3) for parts in combinations(['rfa', 'srs', 'cs'], count)]
GATES = 'roi_head.bbox_roi_extractor'


def by_torch(model, weights, strict):
    model.load_state_dict(weights, strict)


def by_mmengine(model, weights, strict):
    load_state_dict(model, weights, strict)


def by_us(model, weights, strict, source=None):
    weights = dict(weights)
    lines = complete_weights(model, weights, source)
    load_state_dict(model, weights, strict)
    return lines


def augfpn(name=FASTER, parts=('rfa', 'srs', 'cs'), **options):
    """The paper's form, whatever a swap starts as."""
    cfg = swap_in_augfpn(tiny(name), parts)
    cfg.model.neck.pop('start_as_fpn', None)
    for extractor in ('bbox_roi_extractor', 'mask_roi_extractor'):
        cfg.model.get('roi_head', {}).get(extractor, {}).pop('start_as_fpn', None)
    return load_config(cfg, {f'model.{key}': value for key, value in options.items()})


@torch.no_grad()
def outputs(model, images, samples):
    return model.eval()(images, deepcopy(samples), mode='tensor')


@pytest.mark.parametrize('name, merge', [(MASK, 'sum'), (RETINA, 'concat')])
def test_a_new_swap_begins_as_its_fpn_and_can_leave_it(name, merge):
    model = build(load_config(swap_in_augfpn(tiny(name)), {'model.neck.context_merge': merge}))
    fpn, data = build(tiny(name)), batch((2,), height=192, width=256)
    fpn.load_state_dict(model.state_dict(), strict=False)
    close(outputs(model, *data), outputs(fpn, *data), 1e-3)
    sum(level.square().sum() for level in model.train().extract_feat(data[0])).backward()
    assert all(conv.weight.grad.any() for conv in model.neck.context)


def test_the_safe_start_leaves_trained_context_alone(tmp_path):
    trained = build(augfpn()).neck
    torch.save(trained.state_dict(), tmp_path / 'neck.pth')
    pretrained = dict(type='Pretrained', checkpoint=str(tmp_path / 'neck.pth'))
    neck = build(augfpn(**{'neck.start_as_fpn': True, 'neck.init_cfg': pretrained})).neck
    assert neck.context[0].weight.any()
    neck.init_cfg = None
    neck.init_weights()
    close(neck.state_dict(), trained.state_dict(), 0)


def unchanged(model, before, prefix):
    now = under(model.state_dict(), prefix)
    return now and all(torch.equal(tensor, before[prefix + name]) for name, tensor in now.items())


@pytest.mark.parametrize(
    'name, parts', [(MASK, parts) for parts in SUBSETS] + [(CASCADE, ['srs']), (RETINA, SUBSETS[-1])]
)
def test_any_subset_starts_as_the_fpn_whoever_loads_it(name, parts):
    fpn, data = build(tiny(name)), batch((1,), height=192, width=256)
    expected, fresh = outputs(fpn, *data), build(augfpn(name, parts))
    for load in (by_torch, by_mmengine, by_us):
        model = deepcopy(fresh)
        load(model, fpn.state_dict(), strict=True)
        close(outputs(model, *data), expected)


def test_each_supplied_part_gets_a_line_and_the_model_is_left_alone(monkeypatch):
    logged = []
    monkeypatch.setattr('mmdet_augfpn.models.fpn_start.print_log', lambda line, _: logged.append(line))
    model, weights = build(augfpn(MASK)), build(tiny(MASK)).state_dict()
    before = deepcopy(model.state_dict())
    lines = complete_weights(model, weights, tiny(MASK).model.to_dict())
    owners = ['bbox_roi_extractor', 'mask_roi_extractor', 'aux_bbox_head', 'aux_mask_head']
    assert [line.split(':')[0] for line in lines] == ['neck', *(f'roi_head.{owner}' for owner in owners)]
    assert logged == lines and not [line for line in lines if 'afresh' in line]
    assert weights.keys() == before.keys() and unchanged(model, before, '')
    assert complete_weights(model, weights) == []


@pytest.mark.parametrize('name, main', [(MASK, 'roi_head.{}_head.'), (CASCADE, 'roi_head.{}_head.0.')])
def test_auxiliary_heads_copy_the_main_ones(name, main):
    model, weights = build(augfpn(name)), build(tiny(name)).state_dict()
    model.load_state_dict(weights)
    for kind in ('bbox', 'mask'):
        close(under(model.state_dict(), f'roi_head.aux_{kind}_head.'), under(weights, main.format(kind)), 0)


def test_with_other_classes_the_auxiliary_head_copies_the_layers_that_fit():
    model, weights = build(augfpn(**{'roi_head.bbox_head.num_classes': 5})), build(tiny(FASTER)).state_dict()
    by_us(model, weights, strict=False)
    assert torch.equal(
        model.roi_head.aux_bbox_head.shared_fcs[0].weight, weights['roi_head.bbox_head.shared_fcs.0.weight']
    )


GROIE = dict(
    type='GenericRoIExtractor', post_cfg=dict(type='ConvModule', in_channels=32, out_channels=32, kernel_size=1)
)
OTHERS = {
    'max': (lambda: augfpn(**{f'{GATES}.fusion': 'max'}), f'{GATES}.'),
    'sum': (lambda: augfpn(**{f'{GATES}.fusion': 'sum'}), f'{GATES}.'),
    'GRoIE': (lambda: load_config(tiny(FASTER), {f'model.{GATES}': GROIE}), f'{GATES}.'),
    'RetinaNet': (lambda: tiny(RETINA), f'{GATES}.'),
    'PAFPN': (lambda: load_config(tiny(FASTER), {'model.neck.type': 'PAFPN'}), 'neck.context.'),
    'two ratios': (lambda: augfpn(**{'neck.pool_ratios': (0.2, 0.5)}), 'neck.context.'),
}


@pytest.mark.parametrize('other', OTHERS)
@pytest.mark.parametrize('parts', [('rfa', 'srs'), ('rfa', 'srs', 'cs')])
def test_no_other_checkpoint_is_mistaken_for_an_fpns(other, parts):
    config, prefix = OTHERS[other]
    weights, fresh = build(config()).state_dict(), build(augfpn(parts=parts))
    for load in (by_mmengine, by_us):
        model = deepcopy(fresh)
        lines = load(model, weights, strict=False)
        assert unchanged(model, fresh.state_dict(), prefix)
    assert [line for line in lines if prefix.startswith(line.split(':')[0]) and 'afresh' in line]
    with pytest.raises(RuntimeError, match=f'Missing key.*{prefix}'):
        fresh.load_state_dict(weights)


@pytest.mark.parametrize('parts', [('srs',), ('rfa', 'srs', 'cs')])
@pytest.mark.parametrize('kept', ['backbone.', ('backbone.', 'neck.lateral_convs.0.'), 'nothing'])
def test_a_partial_checkpoint_leaves_every_part_as_it_was(parts, kept):
    weights = {name: tensor for name, tensor in build(tiny(FASTER)).state_dict().items() if name.startswith(kept)}
    fresh = build(augfpn(parts=parts))
    for load in (by_torch, by_us):
        model = deepcopy(fresh)
        load(model, weights, strict=False)
        close(model.state_dict(), fresh.state_dict() | weights, 0)


def test_the_gates_start_afresh_where_the_checkpoint_ends_at_the_rpn():
    weights = {name: tensor for name, tensor in build(tiny(FASTER)).state_dict().items() if 'roi_head' not in name}
    model = build(augfpn())
    before = deepcopy(model.state_dict())
    by_torch(model, weights, strict=False)
    assert unchanged(model, before, f'{GATES}.')


@pytest.mark.parametrize(
    'source, fresh',
    [
        (dict(roi_head=dict(bbox_roi_extractor=dict(type='SoftRoIExtractor', fusion='max'))), [0, 1, 2]),
        (dict(roi_head=dict(bbox_roi_extractor=[dict(type='mmdet.FastRoIExtractor'), dict(type='Other')])), [1]),
        (dict(neck=dict(type='MyFPN')), ['neck']),
        (dict(neck=dict(type='AugFPN', pool_ratios=())), []),
    ],
)
def test_the_stored_config_tells_apart_weights_that_look_alike(source, fresh):
    lines = by_us(build(augfpn(CASCADE)), build(tiny(CASCADE)).state_dict(), True, source)
    expected = [part if part == 'neck' else f'{GATES}.{part}' for part in fresh]
    assert [line.split(':')[0] for line in lines if 'afresh' in line] == expected


def test_a_baseline_fusion_loads_with_or_without_its_mark_but_not_with_anothers():
    by_max, by_sum = (build(augfpn(**{f'{GATES}.fusion': fusion})) for fusion in ('max', 'sum'))
    by_max.load_state_dict({name: tensor for name, tensor in by_max.state_dict().items() if GATES not in name})
    with pytest.raises(RuntimeError, match='fused_by_sum'):
        by_max.load_state_dict(by_sum.state_dict())


@pytest.mark.parametrize('name', [MASK, RETINA])
def test_a_checkpoint_without_its_auxiliary_weights_loads_strictly(name):
    source, model, data = build(augfpn(name)), build(augfpn(name)), batch((1,))
    without_cs = build(augfpn(name, ['rfa', 'srs'])).state_dict()
    exported = {key: tensor for key, tensor in source.state_dict().items() if not is_auxiliary(key)}
    assert exported.keys() == without_cs.keys()
    model.load_state_dict(exported)
    close(outputs(model, *data), outputs(source, *data), 0)
