from .consistent_supervision import ConsistentSupervisionCascadeRoIHead, ConsistentSupervisionRoIHead
from .pooling import FastRoIExtractor
from .soft_roi_selection import SoftRoIExtractor

__all__ = [
    'ConsistentSupervisionCascadeRoIHead',
    'ConsistentSupervisionRoIHead',
    'FastRoIExtractor',
    'SoftRoIExtractor',
]
