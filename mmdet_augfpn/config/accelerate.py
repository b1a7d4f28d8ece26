"""Replaces stock modules with their faster equals, where the settings let those be faster."""

from copy import deepcopy

import torch
from mmdet.registry import MODELS
from mmengine.registry import DefaultScope

from .swap_report import Report
from .walking import sections, type_of

FASTER = dict(
    ResNet='FastResNet',
    ResNeXt='FastResNeXt',
    MobileNetV2='FastMobileNetV2',
    FPN='FastFPN',
    YOLOV3Neck='FastYOLOV3Neck',
    SingleStageDetector='FastSingleStageDetector',
    RetinaNet='FastRetinaNet',
    YOLOV3='FastYOLOV3',
    RetinaHead='FastRetinaHead',
    DetDataPreprocessor='FastDetDataPreprocessor',
    FasterRCNN='FastFasterRCNN',
    MaskRCNN='FastMaskRCNN',
    CascadeRCNN='FastCascadeRCNN',
    RPNHead='FastRPNHead',
    StandardRoIHead='FastStandardRoIHead',
    CascadeRoIHead='FastCascadeRoIHead',
    SingleRoIExtractor='FastRoIExtractor',
    Shared2FCBBoxHead='FastShared2FCBBoxHead',
    MaxIoUAssigner='FastMaxIoUAssigner',
    RandomSampler='FastRandomSampler',
)
PLAIN_FPNS = ('FPN', FASTER['FPN'])
PADDED_HEADS = (FASTER['RPNHead'], FASTER['RetinaHead'], 'YOLOv5CrossGridHead')


def pools_by_roi_align(extractor: dict) -> bool:
    return type_of(extractor['roi_layer']) == 'RoIAlign' and extractor['roi_layer'].get('pool_mode', 'avg') == 'avg'


def accelerate(detector: dict, report: Report) -> None:
    """Changes `detector` in place."""
    for path, section in sections(detector.get('train_cfg'), 'train_cfg'):
        if type_of(section) in FASTER and path.endswith(('.assigner', '.sampler')):
            report.retype('fast', path, section, FASTER[type_of(section)])
    for path, section in [*sections(detector.get('neck'), 'neck'), *sections(detector.get('roi_head'), 'roi_head')]:
        if type_of(section) in FASTER and ('roi_layer' not in section or pools_by_roi_align(section)):
            report.retype('fast', path, section, FASTER[type_of(section)])

    parts = dict(backbone=_slow_backbone_setting, rpn_head=_slow_rpn_setting, bbox_head=_slow_dense_head_setting)
    for path, slow_setting in parts.items():
        section = detector.get(path) or {}
        if faster := FASTER.get(type_of(section)):
            if setting := slow_setting(detector):
                report.leave(path, f'{faster} would be no faster with this {setting}')
            else:
                report.retype('fast', path, section, faster)
    if type_of(preprocessor := detector.get('data_preprocessor') or {}) in FASTER:
        report.retype('fast', 'data_preprocessor', preprocessor, FASTER[type_of(preprocessor)])
    first_head = detector.get('rpn_head') or detector.get('bbox_head') or {}
    if type_of(first_head) in PADDED_HEADS and type_of(detector) in FASTER:
        report.retype('fast', '', detector, FASTER[type_of(detector)])


def _slow_backbone_setting(detector: dict) -> str | None:
    return next((name for name in ('dcn', 'plugins', 'conv_cfg', 'with_cp') if detector['backbone'].get(name)), None)


def _slow_rpn_setting(detector: dict) -> str | None:
    train_cfg = (detector.get('train_cfg') or {}).get('rpn')
    return _slow_setting_of({**detector['rpn_head'], 'type': 'FastRPNHead', 'train_cfg': train_cfg})


def _slow_dense_head_setting(detector: dict) -> str | None:
    return _slow_setting_of({**detector['bbox_head'], 'type': 'FastRetinaHead', 'stacked_convs': 0})


def _slow_setting_of(head: dict) -> str | None:
    with torch.random.fork_rng(devices=[]), DefaultScope.overwrite_default_scope('mmdet'):
        return MODELS.build(deepcopy(head)).slow_setting()
