"""The registered modules, in MMDetection's own folder names."""

from . import dense_heads, detectors, fast, hub_weights, necks, roi_heads, task_modules

__all__ = ['dense_heads', 'detectors', 'fast', 'hub_weights', 'necks', 'roi_heads', 'task_modules']
