from .cross_grid_assigner import Matches, YOLOv5CrossGridAssigner
from .cross_grid_coder import YOLOv5CrossGridCoder
from .fast_targets import FastMaxIoUAssigner, FastRandomSampler

__all__ = ['FastMaxIoUAssigner', 'FastRandomSampler', 'Matches', 'YOLOv5CrossGridAssigner', 'YOLOv5CrossGridCoder']
