from .soft_roi_selection import SoftRoIExtractor
from .supervised_heads import ConsistentSupervisionCascadeRoIHead, ConsistentSupervisionRoIHead
from .two_views import TwoViewRoIExtractor

__all__ = [
    'ConsistentSupervisionCascadeRoIHead',
    'ConsistentSupervisionRoIHead',
    'SoftRoIExtractor',
    'TwoViewRoIExtractor',
]
