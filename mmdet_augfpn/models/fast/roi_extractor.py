"""The stock RoI extractor, without its loop over levels."""

from collections.abc import Sequence
from typing import Any

from mmdet.models.roi_heads import SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor

from ..roi_heads.pooling import Pooler, levels_by_size


@MODELS.register_module()
class FastRoIExtractor(SingleRoIExtractor):
    """`SingleRoIExtractor` in one call of our op, with the RoIs kept in float32.

    Args:
        triton: Pool with the Triton kernel.
    """

    def __init__(self, *args: Any, triton: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pool = Pooler.like(self, triton)

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        """(R, C, h, w) for RoIs given as (R, 5) rows of image index, x1, y1, x2, y2."""
        levels = levels_by_size(self, rois, len(feats))
        if roi_scale_factor is not None:
            rois = self.roi_rescale(rois, roi_scale_factor)
        return self.pool(feats, rois, levels[:, None]).squeeze(1).contiguous()
