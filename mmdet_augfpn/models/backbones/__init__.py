from .timm_backbone import TimmBackbone, TimmWeights

__all__ = ['TimmBackbone', 'TimmWeights']
