"""The stock RoI extractor, without its loop over levels."""

from collections.abc import Sequence
from typing import Any

from mmcv.ops import RoIAlign
from mmdet.models.roi_heads import SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor

from ..layers.pooling import Pooler, is_average_roi_align, levels_by_size
from ..precision import widened
from ..shortcuts import may_take_shortcuts


@MODELS.register_module()
class FastRoIExtractor(SingleRoIExtractor):
    """`SingleRoIExtractor` in one call of our op, with the RoIs kept in float32.

    With pooling other than average RoIAlign, or a hook on its layers, it runs the stock code.

    Args:
        triton: Whether to pool with the Triton kernel. By default, as `AUGFPN_TRITON` says.
    """

    has_float32_boxes = True

    def __init__(self, *args: Any, triton: bool | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pool = Pooler.like(self, triton) if is_average_roi_align(self.roi_layers[0]) else None

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        """(R, C, h, w) for RoIs given as (R, 5) rows of image index, x1, y1, x2, y2."""
        if self.pool is None or not may_take_shortcuts(self, RoIAlign):
            return super().forward(widened(tuple(feats)), rois, roi_scale_factor).to(feats[0].dtype)
        levels = levels_by_size(self, rois, len(feats))
        if roi_scale_factor is not None and len(feats) > 1:  # the stock class does not rescale on a single level
            rois = self.roi_rescale(rois, roi_scale_factor)
        return self.pool.from_own_levels(feats, rois, levels).contiguous()
