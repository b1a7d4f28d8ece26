"""Soft RoI Selection (Guo et al., AugFPN, CVPR 2020).

FPN reads each RoI from one level, chosen by its size. Here it is read from all, and learns how much of each to use:

    features = ASF(RoIAlign(P_l, roi) for each level l)
"""

from collections.abc import Sequence
from typing import Any

from mmdet.models.roi_heads import SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor

from ...ops import RoITaps
from ..fpn_start import GatesStartFromFPN
from ..layers import AdaptiveSpatialFusion
from ..layers.pooling import Pooler, levels_by_size


@MODELS.register_module()
class SoftRoIExtractor(GatesStartFromFPN, SingleRoIExtractor):
    """Takes the arguments and the call of `SingleRoIExtractor`.

    Args:
        fusion: 'asf' is the paper's; 'max' (as in PANet) and 'sum' are its baselines.
        start_as_fpn: Start the gates at FPN's one-hot choice by size, instead of near 1/2. Only 'asf' has gates.
        triton: Pool with the Triton kernel.
    """

    has_float32_boxes = True

    def __init__(
        self, *args: Any, fusion: str = 'asf', start_as_fpn: bool = False, triton: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if fusion not in ('asf', 'max', 'sum'):
            raise ValueError(f"fusion must be 'asf', 'max' or 'sum', not {fusion!r}.")
        self.mode = fusion
        self.pool = Pooler.like(self, triton)
        if fusion == 'asf':
            self.fusion = AdaptiveSpatialFusion(self.out_channels, self.num_inputs)
        self._set_start(fusion, start_as_fpn)

    def forward(
        self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None, taps: RoITaps | None = None
    ) -> Tensor:
        """(R, C, h, w) from the L maps P2..P5, for RoIs given as (R, 5) rows of image index, x1, y1, x2, y2.

        A caller that pools these regions from other maps too passes their `taps`, from `self.pool.find_taps`.
        """
        if len(feats) != self.num_inputs:
            raise ValueError(f'Got {len(feats)} feature maps, but featmap_strides is {self.featmap_strides}.')
        regions = rois if roi_scale_factor is None else self.roi_rescale(rois, roi_scale_factor)
        pooled = self.pool(feats, regions, taps=taps)  # (R, L, C, h, w)
        if self.mode == 'max':
            fused = pooled.amax(dim=1)
        elif self.mode == 'sum':
            fused = pooled.sum(dim=1)
        else:
            fused = self.fusion(pooled, self.gate_shift(levels_by_size(self, rois, len(feats))))
        return fused.contiguous()

    def extra_repr(self) -> str:
        return f'fusion={self.mode!r}'
