"""What is done with a trained model: load it, run it, upgrade it, export it."""

from .convert import export, upgrade
from .detect import find_images
from .loading import classes_of, load_detector, load_whole, read_checkpoint
from .report import save_detections

__all__ = [
    'classes_of',
    'export',
    'find_images',
    'load_detector',
    'load_whole',
    'read_checkpoint',
    'save_detections',
    'upgrade',
]
