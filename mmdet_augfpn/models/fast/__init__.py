"""Faster equals of stock modules: the same arguments, parameter names and results."""

from .assigner import FastMaxIoUAssigner
from .backbones import FastMobileNetV2, FastResNet, FastResNeXt
from .bbox_head import FastShared2FCBBoxHead
from .necks import FastFPN, FastYOLOV3Neck
from .preprocessor import FastDetDataPreprocessor
from .retina_head import FastRetinaHead
from .roi_extractor import FastRoIExtractor
from .rpn_head import FastRPNHead
from .sampler import FastRandomSampler

__all__ = [
    'FastDetDataPreprocessor',
    'FastFPN',
    'FastMaxIoUAssigner',
    'FastMobileNetV2',
    'FastRPNHead',
    'FastRandomSampler',
    'FastResNeXt',
    'FastResNet',
    'FastRetinaHead',
    'FastRoIExtractor',
    'FastShared2FCBBoxHead',
    'FastYOLOV3Neck',
]
