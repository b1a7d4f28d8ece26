"""Replaces stock modules with their faster equals, where those accept the settings."""

from copy import deepcopy
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.registry import DefaultScope

from ..models.fast.limits import UnsupportedSetting
from .swap_report import Report
from .walking import sections, type_of

FASTER = dict(
    ResNet='FastResNet',
    ResNeXt='FastResNeXt',
    MobileNetV2='FastMobileNetV2',
    RPNHead='FastRPNHead',
    SingleRoIExtractor='FastRoIExtractor',
    Shared2FCBBoxHead='FastShared2FCBBoxHead',
    MaxIoUAssigner='FastMaxIoUAssigner',
    RandomSampler='FastRandomSampler',
)


def pools_by_roi_align(extractor: Any) -> bool:
    return type_of(extractor['roi_layer']) == 'RoIAlign' and extractor['roi_layer'].get('pool_mode', 'avg') == 'avg'


def accelerate(detector: Any, report: Report) -> None:
    """Changes `detector` in place."""
    for path, section in sections(detector.get('train_cfg'), 'train_cfg'):
        if type_of(section) in FASTER and path.endswith(('.assigner', '.sampler')):
            report.retype('fast', path, section, FASTER[type_of(section)])
    for path, section in sections(detector.get('roi_head'), 'roi_head'):
        if type_of(section) in FASTER and ('roi_layer' not in section or pools_by_roi_align(section)):
            report.retype('fast', path, section, FASTER[type_of(section)])

    rpn_cfg = dict(train_cfg=(detector.get('train_cfg') or {}).get('rpn'))
    for path, extra in dict(backbone={}, rpn_head=rpn_cfg).items():
        section = detector.get(path) or {}
        if faster := FASTER.get(type_of(section)):
            try:  # its constructor knows its limits; on the meta device, asking it costs no memory
                with torch.device('meta'), DefaultScope.overwrite_default_scope('mmdet'):
                    MODELS.build(deepcopy({**section, **extra, 'type': faster}))
            except UnsupportedSetting as error:
                report.leave(path, str(error))
            else:
                report.retype('fast', path, section, faster)
