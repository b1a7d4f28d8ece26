from .cross_grid_head import YOLOv5CrossGridHead

__all__ = ['YOLOv5CrossGridHead']
