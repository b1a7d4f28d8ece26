from pathlib import Path

import pytest
import torch
from helpers import FASTER, tiny
from mmdet.models import FasterRCNN

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.walking import detector_of
from mmdet_augfpn.experiments.sweep import step, sweep


def fails(*args, **kwargs):
    raise RuntimeError('planted')


@pytest.mark.parametrize('owner, method', [(torch.Tensor, 'backward'), (FasterRCNN, 'predict')])
def test_the_check_goes_backward_and_predicts(owner, method, monkeypatch):
    monkeypatch.setattr(owner, method, fails)
    with pytest.raises(RuntimeError, match='planted'):
        step(tiny(FASTER))


def test_the_check_fails_on_a_loss_that_is_not_finite():
    with pytest.raises(FloatingPointError):
        step(load_config(tiny(FASTER), {'model.rpn_head.loss_cls.loss_weight': torch.inf}))


@pytest.mark.parametrize(
    'name',
    [
        'fast_rcnn/fast-rcnn_r50_fpn_1x_coco.py',
        'soft_teacher/soft-teacher_faster-rcnn_r50-caffe_fpn_180k_semi-0.1-coco.py',
    ],
)
def test_the_check_brings_proposals_and_takes_a_wrapped_detector_out(name, monkeypatch):
    cfg = load_config(f'mmdet::{name}')
    detector = detector_of(cfg.model)
    detector.backbone.update(base_channels=2, init_cfg=None)
    detector.neck.in_channels = [8, 16, 32, 64]
    monkeypatch.setattr(torch.Tensor, 'backward', fails)
    with pytest.raises(RuntimeError, match='planted'):
        step(cfg)


def test_a_config_without_an_fpn_is_passed_over_and_no_teacher_is_fetched(tmp_path, monkeypatch):
    built = []
    monkeypatch.setattr('mmdet_augfpn.experiments.sweep._build', built.append)
    monkeypatch.setattr('mmdet_augfpn.experiments.sweep.step', lambda cfg: None)
    assert sweep('ssd/ssd300_coco.py', tmp_path) == [] and len(sweep('ld/ld_r18*', tmp_path)) == 1
    assert built[0].model.teacher_ckpt is None and Path(built[0].model.teacher_config).is_file()
