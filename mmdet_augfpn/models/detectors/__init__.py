from .one_stage import FastRetinaNet, FastSingleStageDetector, FastYOLOV3
from .supervised_detector import ConsistentSupervisionDetector
from .two_stage import FastCascadeRCNN, FastFasterRCNN, FastMaskRCNN

__all__ = [
    'ConsistentSupervisionDetector',
    'FastCascadeRCNN',
    'FastFasterRCNN',
    'FastMaskRCNN',
    'FastRetinaNet',
    'FastSingleStageDetector',
    'FastYOLOV3',
]
