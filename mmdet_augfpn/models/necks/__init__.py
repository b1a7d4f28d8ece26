from .pyramid import ChainedNecks, Pyramid, laterals_of
from .residual_feature_augmentation import AugFPN

__all__ = ['AugFPN', 'ChainedNecks', 'Pyramid', 'laterals_of']
