from .cross_grid_assigner import Matches, YOLOv5CrossGridAssigner
from .cross_grid_coder import YOLOv5CrossGridCoder

__all__ = ['Matches', 'YOLOv5CrossGridAssigner', 'YOLOv5CrossGridCoder']
