"""The registered modules, in MMDetection's own folder names."""

from . import backbones, dense_heads, detectors, necks, roi_heads, task_modules

__all__ = ['backbones', 'dense_heads', 'detectors', 'necks', 'roi_heads', 'task_modules']
