"""AugFPN and YOLOv5's cross-grid assigner for MMDetection 3. Importing the package registers its modules."""

from . import runtime  # isort: skip  (first: it checks that MMDetection can be imported)
from . import models
from .config import swap_in_augfpn, use_dataset

__all__ = ['models', 'runtime', 'swap_in_augfpn', 'use_dataset']
