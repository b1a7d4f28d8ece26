"""Tensors in, tensors out. Nothing here knows of MMDetection."""

from .resize import adaptive_avg_pool, bilinear_upsample
from .roi_align import pyramid_roi_align, pyramid_rows
from .yolo_logits import read_logits

__all__ = ['adaptive_avg_pool', 'bilinear_upsample', 'pyramid_roi_align', 'pyramid_rows', 'read_logits']
