"""The registered modules, in MMDetection's own folder names."""

from . import backbones, dense_heads, detectors, fast, hub_weights, necks, roi_heads, task_modules
from .fpn_start import is_auxiliary

__all__ = [
    'backbones',
    'dense_heads',
    'detectors',
    'fast',
    'hub_weights',
    'is_auxiliary',
    'necks',
    'roi_heads',
    'task_modules',
]
