"""What props up MMDetection on today's torch."""

from . import stack  # isort: skip  (first: it explains a missing mmcv, mmengine or mmdet)
from . import safe_loading

__all__ = ['safe_loading', 'stack']
