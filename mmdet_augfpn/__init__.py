"""AugFPN and YOLOv5's cross-grid assigner for MMDetection 3. Importing the package registers its modules."""

from . import compat  # isort: skip  (first: it checks that MMDetection can be imported)
from . import engine, models
from .config import swap_in_augfpn, use_dataset, with_backbone, zoo_config

__all__ = ['compat', 'engine', 'models', 'swap_in_augfpn', 'use_dataset', 'with_backbone', 'zoo_config']
