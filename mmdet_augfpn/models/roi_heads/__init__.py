from .consistent_supervision import ConsistentSupervisionCascadeRoIHead, ConsistentSupervisionRoIHead
from .fast_bbox_head import FastShared2FCBBoxHead
from .pooling import FastRoIExtractor
from .soft_roi_selection import SoftRoIExtractor

__all__ = [
    'ConsistentSupervisionCascadeRoIHead',
    'ConsistentSupervisionRoIHead',
    'FastRoIExtractor',
    'FastShared2FCBBoxHead',
    'SoftRoIExtractor',
]
