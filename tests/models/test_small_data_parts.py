"""The lighter forms of Soft RoI Selection and Consistent Supervision."""

from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from helpers import FASTER, MASK, batch, build, close, idle_parameters, random_boxes, small_data, tiny, total
from mmdet.models.roi_heads import SingleRoIExtractor
from torchvision.ops import roi_align

from mmdet_augfpn.models.roi_heads import TwoViewRoIExtractor, consistent_supervision

STRIDES = [4, 8, 16, 32]
LAYER = dict(type='RoIAlign', output_size=(3, 5), sampling_ratio=2)
SETTINGS = dict(roi_layer=LAYER, out_channels=4, featmap_strides=STRIDES, finest_scale=6)


def inputs(count=40):
    maps = [torch.randn(2, 4, 96 // stride, 128 // stride, requires_grad=True) for stride in STRIDES]
    return maps, torch.cat([torch.randint(2, (count, 1)), random_boxes(count)], 1)


@pytest.mark.parametrize('wider_by', [2.0, 1.5])
def test_two_views_equal_a_loop_over_the_rois(wider_by):
    extractor, (maps, rois) = TwoViewRoIExtractor(**SETTINGS, wider_by=wider_by), inputs()
    for parameter in extractor.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    levels, expected = SingleRoIExtractor(**SETTINGS).map_roi_levels(rois, 4).tolist(), []
    for roi, level in zip(rois[:, None], levels):
        margin, above = (wider_by - 1) / 2 * (roi[:, 3:] - roi[:, 1:3]), min(level + 1, 3)
        enlarged = torch.cat([roi[:, :1], roi[:, 1:3] - margin, roi[:, 3:] + margin], 1)
        own = roi_align(maps[level], roi, (3, 5), 1 / STRIDES[level], 2, True)
        wider = extractor.context(roi_align(maps[above], enlarged, (3, 5), 1 / STRIDES[above], 2, True))
        gates = extractor.fusion.conv3x3(extractor.fusion.conv1x1(torch.cat([own, wider], 1)).relu()).sigmoid() + 0.5
        expected.append(gates[:, :1] * own + gates[:, 1:] * wider)
    assert set(levels) == {0, 1, 2, 3}
    ours, expected, leaves = extractor(maps, rois), torch.cat(expected), [*maps, *extractor.parameters()]
    close(ours, expected)
    close(torch.autograd.grad(ours.square().mean(), leaves), torch.autograd.grad(expected.square().mean(), leaves))


@pytest.mark.parametrize('fusion, reduce', [('max', torch.maximum), ('sum', torch.add)])
def test_a_baseline_fusion_reduces_the_two_views(fusion, reduce):
    extractor, (maps, rois) = TwoViewRoIExtractor(**SETTINGS, fusion=fusion), inputs()
    one_level_up = SingleRoIExtractor(**SETTINGS | dict(featmap_strides=[8, 16, 32, 32]))
    wider = one_level_up([*maps[1:], maps[-1]], rois, roi_scale_factor=2.0)
    close(extractor(maps, rois), reduce(SingleRoIExtractor(**SETTINGS)(maps, rois), wider))


def test_two_views_can_start_at_random():
    extractor, (maps, rois) = TwoViewRoIExtractor(**SETTINGS, start_as_fpn=False), inputs()
    assert not torch.allclose(extractor(maps, rois), SingleRoIExtractor(**SETTINGS)(maps, rois), atol=0.1)


@pytest.mark.parametrize('count, scale', [(40, None), (40, 1.3), (0, None)])
def test_two_views_begin_as_the_stock_extractor_and_can_leave_it(count, scale):
    extractor, (maps, rois) = TwoViewRoIExtractor(**SETTINGS), inputs(count)
    extractor.init_weights()
    ours = extractor(maps, rois, scale)
    close(ours, SingleRoIExtractor(**SETTINGS)(maps, rois, scale))
    ours.square().sum().backward()
    assert extractor.context.weight.grad.any() == bool(count)


def test_an_fpns_weights_keep_their_outputs():
    fpn, model, (images, samples) = build(tiny(MASK)).eval(), build(small_data(MASK)).eval(), batch((2,))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    model.load_state_dict(fpn.state_dict())
    with torch.no_grad():
        close(*(one(images, deepcopy(samples), mode='tensor') for one in (model, fpn)), 1e-3)


@pytest.mark.parametrize('parts', [['cs'], ['srs', 'cs', 'fast']], ids=['stock code', 'padded'])
def test_one_lateral_gives_the_papers_loss_on_average(parts, monkeypatch):
    def aux_losses():
        torch.manual_seed(0)
        return {name: loss for name, loss in model.loss(*data).items() if 'aux' in name}

    def with_all_from(level):
        def draw(count, size, **where):
            assert count == 4
            return torch.full(size, level)

        with monkeypatch.context() as patch:
            patch.setattr(consistent_supervision, 'torch', SimpleNamespace(randint=draw))
            return aux_losses()

    model, data = build(small_data(MASK, parts)), batch()
    by_level = [with_all_from(level) for level in range(4)]
    model.roi_head.aux_one_lateral = False
    papers = aux_losses()
    assert len(papers) == 3 and by_level[0]['loss_aux_cls'] != by_level[3]['loss_aux_cls']
    close({name: sum(losses[name] for losses in by_level) / 4 for name in papers}, papers)


def test_a_rank_without_objects_has_every_gradient():
    model = build(small_data(FASTER))
    total(model.loss(*batch((0, 0)))).backward()
    assert not idle_parameters(model)
