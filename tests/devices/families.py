"""A tiny config of each detector family, and what the tests on CUDA do with one."""

import pytest
import torch
from helpers import shrink_auxiliary_head, small_data, tiny, total

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.walking import sections

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a CUDA device')

FAMILIES = dict(
    faster='faster_rcnn_augfpn_r50',
    mask='mask_rcnn_augfpn_r50',
    cascade='cascade_rcnn_augfpn_r50',
    retinanet='retinanet_augfpn_r50',
    fcos='fcos_augfpn_r50',
    cross_grid_rpn='faster_rcnn_augfpn_crossgrid_r50',
    small_data='faster_rcnn_fpn_r50',
    cross_grid_yolo='yolo_crossgrid_augfpn_mobilenetv2',
)


def tiny_family(family):
    """Its config, with no score threshold, so that an untrained model detects something."""
    shrunk = small_data if family == 'small_data' else tiny
    cfg = _tiny_yolo() if family == 'cross_grid_yolo' else shrunk(FAMILIES[family])
    cfg.model.test_cfg.get('rcnn', cfg.model.test_cfg).score_thr = 0.0
    if family == 'fcos':
        cfg.model.bbox_head.norm_cfg = dict(type='GN', num_groups=4)  # 32 would leave one value a group on P7
    return cfg


def _tiny_yolo():
    """The YOLO detector, on the backbone, the data pipeline and the schedule of the others."""
    cfg, yolo = tiny(FAMILIES['faster']), load_config(FAMILIES['cross_grid_yolo']).model
    yolo.backbone = dict(cfg.model.backbone, out_indices=(1, 2, 3))
    yolo.neck.update(in_channels=cfg.model.neck.in_channels[1:], out_channels=32)
    yolo.bbox_head.update(in_channels=32, num_classes=3)
    yolo.test_cfg.update(nms_pre=100, max_per_img=20)
    cfg.model = yolo
    shrink_auxiliary_head(cfg)
    return cfg


def without_sampling(family):
    """Its samplers take every candidate, so that the losses do not depend on the device's random numbers."""
    cfg = tiny_family(family)
    for path, section in sections(cfg.model):
        if path.endswith('sampler') and 'num' in section:
            section['num'] = 4096 if '.rpn.' in f'.{path}' else 128
        if 'aux_one_lateral' in section:
            section['aux_one_lateral'] = False
    return cfg


def losses_and_gradients(model, images, samples):
    """Of one batch on the model's device; both are dicts of CPU tensors."""
    device = next(model.parameters()).device
    losses = model.loss(images.to(device), [sample.to(device) for sample in samples])
    total(losses).backward()
    gradients = {name: weight.grad.cpu() for name, weight in model.named_parameters() if weight.requires_grad}
    return {name: total({name: loss}).detach().cpu() for name, loss in losses.items() if 'loss' in name}, gradients


def relative_errors(actual, expected, above):
    """The entries of a dict of tensors whose error, as a share of their norm, is NaN or `above` the limit."""
    errors = {name: float((actual[name] - t).norm() / t.norm().clamp(min=1e-4)) for name, t in expected.items()}
    return {name: error for name, error in errors.items() if not error <= above}
