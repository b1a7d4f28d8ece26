from .batched_heads import FastCascadeRoIHead, FastStandardRoIHead
from .soft_roi_selection import SoftRoIExtractor
from .supervised_heads import ConsistentSupervisionCascadeRoIHead, ConsistentSupervisionRoIHead

__all__ = [
    'ConsistentSupervisionCascadeRoIHead',
    'ConsistentSupervisionRoIHead',
    'FastCascadeRoIHead',
    'FastStandardRoIHead',
    'SoftRoIExtractor',
]
