from .soft_roi_selection import SoftRoIExtractor
from .supervised_heads import ConsistentSupervisionCascadeRoIHead, ConsistentSupervisionRoIHead

__all__ = ['ConsistentSupervisionCascadeRoIHead', 'ConsistentSupervisionRoIHead', 'SoftRoIExtractor']
