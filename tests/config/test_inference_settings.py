from helpers import FASTER

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.inference_settings import (
    changed_test_settings,
    describe_test_settings,
    keep_trained_test_settings,
    with_tta,
)


def test_a_file_asks_only_for_what_it_has_changed_since_training():
    limit, threshold = 'model.test_cfg.rcnn.max_per_img', 'model.test_cfg.rcnn.score_thr'
    trained = load_config(FASTER, {limit: 500, threshold: 0.2, 'model.test_cfg.rcnn.nms.type': 'soft_nms'}).to_dict()
    cfg = load_config(FASTER, {threshold: 0.7})
    keep_trained_test_settings(cfg, describe_test_settings(load_config(FASTER)), trained)
    rcnn = cfg.model.test_cfg.rcnn
    assert (rcnn.max_per_img, rcnn.score_thr, rcnn.nms.type) == (500, 0.7, 'nms')
    assert changed_test_settings(cfg, trained) == ['test_cfg.rcnn.score_thr = 0.7']


def test_augmentation_flips_and_keeps_as_many_boxes_as_the_model():
    for name, limit in (FASTER, 'model.test_cfg.rcnn.max_per_img'), ('fcos_augfpn_r50', 'model.test_cfg.max_per_img'):
        for most, expected in (5, 100), (700, 700):
            cfg = with_tta(load_config(name, {limit: most}))
            assert cfg.model.tta_cfg == dict(nms=dict(type='nms', iou_threshold=0.5), max_per_img=expected)
    *steps, last = cfg.test_dataloader.dataset.pipeline
    assert [flip.prob for flip in last.transforms[0]] == [1, 0] and steps[-1].type == 'LoadAnnotations'
