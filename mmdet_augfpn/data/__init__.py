"""Reads labelled folders as labelling tools export them, and writes one canonical form for stock MMDetection."""

from .folder_dataset import FolderDataset
from .image_reader import image_reader, is_image_name
from .listing import list_files
from .metric import SourceIdCocoMetric
from .object_crop import ObjectCrop
from .options import DataOptions
from .prepare import Prepared, prepare
from .rare_class_sampler import RareClassSampler
from .trained_on import TrainedOn

__all__ = [
    'DataOptions',
    'FolderDataset',
    'ObjectCrop',
    'Prepared',
    'RareClassSampler',
    'SourceIdCocoMetric',
    'TrainedOn',
    'image_reader',
    'is_image_name',
    'list_files',
    'prepare',
]
