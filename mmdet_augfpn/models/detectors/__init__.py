from .consistent_supervision import ConsistentSupervisionDetector

__all__ = ['ConsistentSupervisionDetector']
