"""A checkpoint, and what is done with one: load it, score it, run it, upgrade it, export it."""

from .convert import export, upgrade
from .detect import find_images, find_images_and_videos
from .detections_file import save_detections
from .detector import build_detector, load_detector
from .loading import load_predictor
from .model_config import config_for
from .scoring import score

__all__ = [
    'build_detector',
    'config_for',
    'export',
    'find_images',
    'find_images_and_videos',
    'load_detector',
    'load_predictor',
    'save_detections',
    'score',
    'upgrade',
]
