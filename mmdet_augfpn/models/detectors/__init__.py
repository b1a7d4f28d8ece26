from .supervised_detector import ConsistentSupervisionDetector

__all__ = ['ConsistentSupervisionDetector']
