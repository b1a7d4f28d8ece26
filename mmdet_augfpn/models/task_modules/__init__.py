from .cross_grid_assigner import YOLOv5CrossGridAssigner
from .cross_grid_coder import YOLOv5CrossGridCoder
from .cross_grid_rule import Matches

__all__ = ['Matches', 'YOLOv5CrossGridAssigner', 'YOLOv5CrossGridCoder']
