"""Faster equals of stock modules: the same arguments, parameter names and results."""

from .assigner import FastMaxIoUAssigner
from .backbones import FastMobileNetV2, FastResNet, FastResNeXt
from .bbox_head import FastShared2FCBBoxHead
from .necks import FastFPN, FastYOLOV3Neck
from .one_stage import FastRetinaNet, FastSingleStageDetector, FastYOLOV3
from .preprocessor import FastDetDataPreprocessor
from .retina_head import FastRetinaHead
from .roi_extractor import FastRoIExtractor
from .roi_heads import FastCascadeRoIHead, FastStandardRoIHead
from .rpn_head import FastRPNHead
from .sampler import FastRandomSampler
from .two_stage import FastCascadeRCNN, FastFasterRCNN, FastMaskRCNN

__all__ = [
    'FastCascadeRCNN',
    'FastCascadeRoIHead',
    'FastDetDataPreprocessor',
    'FastFPN',
    'FastFasterRCNN',
    'FastMaskRCNN',
    'FastMaxIoUAssigner',
    'FastMobileNetV2',
    'FastRPNHead',
    'FastRandomSampler',
    'FastResNeXt',
    'FastResNet',
    'FastRetinaHead',
    'FastRetinaNet',
    'FastRoIExtractor',
    'FastShared2FCBBoxHead',
    'FastSingleStageDetector',
    'FastStandardRoIHead',
    'FastYOLOV3',
    'FastYOLOV3Neck',
]
