"""A checkpoint, and what is done with one: load it, score it, run it, upgrade it, export it."""

from .convert import export, upgrade
from .detect import find_images
from .detections_file import save_detections
from .detector import build_detector, load_detector
from .model_config import config_for
from .scoring import score

__all__ = [
    'build_detector',
    'config_for',
    'export',
    'find_images',
    'load_detector',
    'save_detections',
    'score',
    'upgrade',
]
