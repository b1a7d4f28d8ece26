"""What MMDetection needs in order to run safely on today's torch."""

from . import stack  # isort: skip  (first: it explains a missing mmcv, mmengine or mmdet)
from . import checkpoints, cpu, safe_loading, weights

__all__ = ['checkpoints', 'cpu', 'safe_loading', 'stack', 'weights']
