"""The registered modules, in MMDetection's own folder names."""

from . import backbones, dense_heads, detectors, hub_weights, necks, roi_heads, task_modules

__all__ = ['backbones', 'dense_heads', 'detectors', 'hub_weights', 'necks', 'roi_heads', 'task_modules']
