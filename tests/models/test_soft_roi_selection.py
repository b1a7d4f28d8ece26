import pytest
import torch
from helpers import close, random_boxes, under, vectors
from mmdet.models.roi_heads import SingleRoIExtractor
from torchvision.ops import roi_align

from mmdet_augfpn.models.fast import FastRoIExtractor
from mmdet_augfpn.models.roi_heads import SoftRoIExtractor

STRIDES = [4, 8, 16, 32]


def settings(ratio=2, **layer):
    layer = dict(type='RoIAlign', output_size=7, sampling_ratio=ratio) | layer
    return dict(roi_layer=layer, out_channels=4, featmap_strides=STRIDES, finest_scale=10)


def inputs():
    maps = [torch.randn(2, 4, 96 // s, 128 // s, requires_grad=True) for s in STRIDES]
    return maps, torch.cat([torch.randint(2, (40, 1)), random_boxes(40)], 1)


def test_matches_the_authors_code():
    given, extractor = vectors('soft_roi'), SoftRoIExtractor(**settings())
    extractor.fusion.load_state_dict(under(given, 'weight/fusion.'))
    close(extractor(list(under(given, 'input/').values()), given['rois']), given['output'])


@pytest.mark.parametrize('fusion, reduce', [('max', torch.amax), ('sum', torch.sum)])
@pytest.mark.parametrize('start_as_fpn', [False, True])  # the recipes, and swapped configs, set it
def test_baseline_fusions(fusion, reduce, start_as_fpn):
    maps, rois = inputs()
    levels = torch.stack([roi_align(m, rois, 7, 1 / s, 0, True) for m, s in zip(maps, STRIDES)])
    close(SoftRoIExtractor(**settings(0), fusion=fusion, start_as_fpn=start_as_fpn)(maps, rois), reduce(levels, 0))


@pytest.mark.parametrize('ratio', [0, 2])
@pytest.mark.parametrize('scale', [None, 1.3])
@pytest.mark.parametrize('kind, options', [(FastRoIExtractor, {}), (SoftRoIExtractor, dict(start_as_fpn=True))])
def test_equals_the_stock_extractor(ratio, scale, kind, options):
    maps, rois = inputs()
    ours, stock = (
        kind(**settings(ratio), **options)(maps, rois, scale),
        SingleRoIExtractor(**settings(ratio))(maps, rois, scale),
    )
    close(ours, stock)
    close(torch.autograd.grad(ours.square().sum(), maps), torch.autograd.grad(stock.square().sum(), maps))


def test_the_size_rule_travels_with_the_weights():
    source, target, (maps, rois) = (
        SoftRoIExtractor(**settings(), start_as_fpn=True),
        SoftRoIExtractor(**settings()),
        inputs(),
    )
    target.load_state_dict(source.state_dict())
    assert torch.equal(target(maps, rois), source(maps, rois))


def test_a_partial_load_leaves_the_gates_alone():
    extractor, (maps, rois) = SoftRoIExtractor(**settings()), inputs()
    before = extractor(maps, rois)
    extractor.load_state_dict({}, strict=False)
    assert torch.equal(extractor(maps, rois), before)


def test_other_pooling_is_refused_by_name():
    with pytest.raises(ValueError, match='roi_layer'):
        SoftRoIExtractor(**settings(pool_mode='max'))


@pytest.mark.parametrize('kind', [FastRoIExtractor, SoftRoIExtractor])
def test_a_nan_box_spoils_no_other(kind):
    extractor, (maps, rois) = kind(**settings()), inputs()
    rois[0, 1:] = torch.nan
    close(extractor(maps, rois)[1:], extractor(maps, rois[1:]))
