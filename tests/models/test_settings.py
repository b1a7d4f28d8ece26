"""A setting that cannot work is refused by its name, and one that says how to start needs no `init_weights`."""

import pytest
import torch
from helpers import RETINA, close, tiny
from mmdet.models import FPN
from mmdet.registry import MODELS, TASK_UTILS

ANCHORS = dict(type='YOLOAnchorGenerator', strides=[8, 16], base_sizes=[[(9, 9)], [(20, 20)]])
UNEVEN = dict(type='SSDAnchorGenerator', strides=[8, 16], ratios=[[2], [2, 3]], min_sizes=[9, 20], max_sizes=[20, 40])
NECK = dict(type='AugFPN', in_channels=[2, 2], out_channels=4, num_outs=2)
HEAD = dict(type='YOLOv5CrossGridHead', num_classes=2, in_channels=2, anchor_generator=ANCHORS)
ASSIGNER = dict(type='YOLOv5CrossGridAssigner', prior_generator=ANCHORS)
LAYER = dict(type='RoIAlign', output_size=2)
EXTRACTOR = dict(type='SoftRoIExtractor', roi_layer=LAYER, out_channels=4, featmap_strides=[8, 16])


@pytest.mark.parametrize(
    'module, settings, message',
    [
        (NECK, dict(pool_ratios=[0]), 'pool_ratios'),
        (NECK, dict(pool_ratios=[1.5]), 'pool_ratios'),
        (HEAD, dict(in_channels=[2]), 'one of in_channels for each'),
        (HEAD, dict(anchor_generator=dict(ANCHORS, strides=[8] * 6, base_sizes=[[(9, 9)]] * 6)), 'at most 5'),
        (ASSIGNER, dict(num_cells=2), 'num_cells'),
        (ASSIGNER, dict(anchor_match='iou'), 'anchor_match'),
        (ASSIGNER, dict(ratio_thr=1), 'ratio_thr'),
        (ASSIGNER, dict(prior_generator=UNEVEN), 'as many anchors'),
        (EXTRACTOR, dict(fusion='mean'), 'fusion must be'),
        (tiny(RETINA).model, dict(type='ConsistentSupervisionDetector'), 'laterals of an AugFPN'),
    ],
)
def test_is_refused(module, settings, message):
    with pytest.raises(ValueError, match=message):
        (TASK_UTILS if module is ASSIGNER else MODELS).build({**module, **settings})


@pytest.mark.parametrize('module', [NECK, HEAD, EXTRACTOR])
def test_too_few_levels_are_refused(module):
    rois = [torch.zeros(1, 5)] if module is EXTRACTOR else []
    with pytest.raises(ValueError, match='1 (feature )?(maps|levels), but'):
        MODELS.build(module)([torch.zeros(1, 2, 4, 4)], *rois)


def test_a_neck_is_its_fpn_as_soon_as_it_is_built():
    neck, fpn = MODELS.build(dict(NECK, start_as_fpn=True)), FPN([2, 2], 4, 2)
    fpn.load_state_dict(neck.state_dict(), strict=False)
    maps = [torch.randn(1, 2, side, side) for side in (8, 4)]
    close(list(neck(maps)), list(fpn(maps)))
