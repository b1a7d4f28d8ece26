from mmdet.registry import MODELS

if 'AugFPN' in MODELS.module_dict:
    raise ImportError(
        f'A class named AugFPN is already registered by {MODELS.get("AugFPN").__module__}, probably the empty one '
        "from MMDetection's tutorial. Remove that class, and its entry in custom_imports or in an __init__.py."
    )

from .pyramid import ChainedNecks, Pyramid, laterals_of
from .residual_feature_augmentation import AugFPN

__all__ = ['AugFPN', 'ChainedNecks', 'Pyramid', 'laterals_of']
