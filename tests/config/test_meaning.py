import pytest
from helpers import CASCADE, FASTER
from mmdet.models import FPN

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.meaning import contradictions
from mmdet_augfpn.config.registered import default_argument

SWAPPED = swap_in_augfpn(FASTER)


@pytest.mark.parametrize(
    'key, value',
    [
        ('model.backbone.style', 'caffe'),
        ('model.neck.pool_ratios', (0.1, 0.2, 0.4)),
        ('model.neck.upsample_cfg.mode', 'bilinear'),
        ('model.rpn_head.anchor_generator.scales', [4]),
        ('model.rpn_head.bbox_coder.target_stds', [0.1] * 4),
        ('model.roi_head.bbox_head.loss_cls.use_sigmoid', True),
        ('model.roi_head.bbox_roi_extractor.fusion', 'max'),
        ('model.roi_head.bbox_roi_extractor.finest_scale', 24),
        ('model.roi_head.bbox_roi_extractor.roi_layer.sampling_ratio', 2),
        ('model.data_preprocessor.mean', [0, 0, 0]),
        ('model.data_preprocessor.bgr_to_rgb', False),
        ('test_dataloader.dataset.pipeline.0.color_type', 'grayscale'),
    ],
)
def test_a_setting_with_meaning_is_named_whichever_side_has_it(key, value):
    changed = load_config(SWAPPED, {key: value})
    for given, stored in (changed, SWAPPED), (SWAPPED, changed):
        assert [found.key for found in contradictions(given, stored.to_dict())] == [key]


def test_a_stage_of_a_cascade_is_named():
    key = 'model.roi_head.bbox_head.2.bbox_coder.target_stds'
    assert contradictions(load_config(CASCADE, {key: [1] * 4}), load_config(CASCADE).to_dict())[0].key == key


def test_spelling_speed_training_and_test_time_settings_have_none():
    options = {
        'model.neck.type': 'mmdet.AugFPN',
        'model.neck.pool_ratios': [0.1, 0.2, 0.3],
        'model.roi_head.bbox_roi_extractor.fusion': 'asf',
        'model.roi_head.aux_loss_weight': 1,
        'model.roi_head.bbox_head.loss_bbox': dict(type='SmoothL1Loss'),
        'model.backbone': dict(type='mmdet.models.ResNet', frozen_stages=-1, init_cfg=None),
        'model.rpn_head.loss_cls': dict(type='FocalLoss', gamma=3),
        'model.backbone.norm_cfg.type': 'SyncBN',
        'model.train_cfg': None,
        'model.test_cfg.rcnn.score_thr': 0.5,
        'test_dataloader.dataset.pipeline.1.scale': (64, 64),
    }
    assert contradictions(load_config(SWAPPED, options), SWAPPED.to_dict()) == []


def test_a_required_argument_has_no_default():
    assert [default_argument(FPN, name) for name in ('num_outs', 'end_level', 'absent')] == [None, -1, None]
