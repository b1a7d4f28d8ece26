from .consistent_supervision import ConsistentSupervisionCascadeRoIHead, ConsistentSupervisionRoIHead
from .soft_roi_selection import SoftRoIExtractor

__all__ = [
    'ConsistentSupervisionCascadeRoIHead',
    'ConsistentSupervisionRoIHead',
    'SoftRoIExtractor',
]
