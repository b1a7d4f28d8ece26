from .cross_grid_head import YOLOv5CrossGridHead
from .fast_rpn_head import FastRPNHead

__all__ = ['FastRPNHead', 'YOLOv5CrossGridHead']
