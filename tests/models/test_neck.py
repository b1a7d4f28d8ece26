import importlib

import pytest
import torch
import torch.nn.functional as F
from helpers import FASTER, close, tiny, under, vectors
from mmdet.models.necks import FPN
from mmdet.registry import MODELS
from torch.utils._python_dispatch import TorchDispatchMode

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine.runner import build_runner
from mmdet_augfpn.models import necks
from mmdet_augfpn.models.necks import AugFPN, laterals_of

SMALL = dict(in_channels=[2, 3, 5, 6], out_channels=4, num_outs=5)
FPN_OPTIONS = [
    {},
    dict(start_level=1, add_extra_convs=True, relu_before_extra_convs=True),
    dict(start_level=1, add_extra_convs='on_output'),
    dict(add_extra_convs='on_lateral', num_outs=7, upsample_cfg=dict(mode='bilinear')),
    dict(end_level=2, num_outs=3, norm_cfg=dict(type='GN', num_groups=2), act_cfg=dict(type='ReLU')),
]


def maps(sizes=((85, 50), (43, 25), (22, 13), (11, 7))):
    return [torch.randn(2, channels, *size) for channels, size in zip(SMALL['in_channels'], sizes)]


@pytest.mark.parametrize(
    'name, options', [('neck_two_stage', {}), ('neck_one_stage', dict(start_level=1, add_extra_convs='on_input'))]
)
def test_matches_the_authors_code(name, options):
    given, neck = vectors(name), AugFPN(**SMALL, **options)
    neck.load_state_dict(under(given, 'weight/'))
    pyramid = neck(list(under(given, 'input/').values()))
    close(list(pyramid), list(under(given, 'output/').values()))
    close(list(pyramid.laterals), list(under(given, 'lateral/').values()))


@pytest.mark.parametrize('options', FPN_OPTIONS)
@pytest.mark.parametrize('new', [dict(pool_ratios=()), {}, dict(context_merge='concat')])
def test_with_an_fpns_weights_it_is_that_fpn(options, new):
    stock, neck, x = FPN(**SMALL | options), AugFPN(**SMALL | options, **new), maps()
    neck.load_state_dict(stock.state_dict())
    close(list(neck(x)), list(stock(x)), 1e-5)


def test_concat_merge_follows_the_equation():
    neck, x = AugFPN(**SMALL, context_merge='concat'), maps()
    m5, m6 = neck.lateral_convs[3](x[3]), neck.residual_context(x[3])
    close(
        neck(x)[3], neck.fpn_convs[3](F.conv2d(torch.cat([m5, m6], 1), neck.merge.weight, neck.merge.bias, padding=1))
    )


def test_a_top_level_of_one_pixel():
    outputs = AugFPN(**SMALL)(maps([(8, 8), (4, 4), (2, 2), (1, 1)]))
    assert [output.shape[-1] for output in outputs] == [8, 4, 2, 1, 1]


def test_only_training_carries_laterals():
    neck = AugFPN(**SMALL)
    assert len(laterals_of(neck(maps()))) == 4
    assert type(neck.eval()(maps())) is tuple
    with pytest.raises(ValueError, match='Slicing'):
        laterals_of(neck.train()(maps())[:4])


def test_chained_necks_keep_laterals_and_parameter_names():
    chain = [dict(type='AugFPN', **SMALL), dict(type='BFP', in_channels=4, num_levels=5, refine_type='conv')]
    chained, stock, x = MODELS.build(dict(type='ChainedNecks', necks=chain)), MODELS.build(chain), maps()
    stock.load_state_dict(chained.state_dict())
    close(list(chained(x)), list(stock(x)))
    close(laterals_of(chained(x)), stock[0](x).laterals)
    with pytest.raises(ValueError, match='ChainedNecks'):
        laterals_of(stock(x))


def test_uses_no_op_that_deterministic_cuda_rejects():
    used = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            used.add(str(op))
            return op(*args, **kwargs or {})

    with Recorder():
        sum(level.sum() for level in AugFPN(**SMALL)([x.requires_grad_() for x in maps()])).backward()
    assert any('convolution_backward' in op for op in used)
    assert not [op for op in used if 'adaptive' in op or 'bilinear' in op]


@pytest.mark.parametrize('bad', [dict(pool_ratios=(0.1, 2)), dict(context_merge='mean')])
def test_bad_options_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        AugFPN(**SMALL, **bad)


def test_the_tutorials_class_gets_a_message(monkeypatch):
    monkeypatch.setitem(MODELS.module_dict, 'AugFPN', type('AugFPN', (), dict(__module__='my_necks')))
    with pytest.raises(ImportError, match='my_necks.*tutorial. Remove that class'):
        importlib.reload(necks)


def test_a_neck_that_pools_context_is_scored_one_image_at_a_time(tmp_path):
    """Otherwise the padding that an image gets from its batch would change its M6."""
    cfg = load_config(
        tiny(FASTER), {'work_dir': str(tmp_path), 'val_dataloader.batch_size': 4, 'test_dataloader.batch_size': 4}
    )
    assert swap_in_augfpn(cfg, ['cs']).val_dataloader.batch_size == 4
    runner = build_runner(load_config(cfg, {'model.neck.type': 'AugFPN'}))
    runner.close_log()
    for scored in (swap_in_augfpn(cfg), runner.cfg):
        assert scored.val_dataloader.batch_size == scored.test_dataloader.batch_size == 1
