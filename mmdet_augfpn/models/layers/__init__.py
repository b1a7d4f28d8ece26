from .adaptive_spatial_fusion import AdaptiveSpatialFusion

__all__ = ['AdaptiveSpatialFusion']
