"""Soft RoI Selection (Guo et al., AugFPN, CVPR 2020).

FPN reads each RoI from one level, chosen by its size. Here it is read from all, and learns how much of each to use:

    features = ASF(RoIAlign(P_l, roi) for each level l)
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor

from ...ops import RoITaps
from ..fpn_start import ExtractorStartsFromFPN, GatesStartFromFPN
from ..layers import AdaptiveSpatialFusion
from ..layers.pooling import Pooler, levels_by_size

BASELINE_FUSIONS: dict[str, Callable[[Tensor, int], Tensor]] = dict(max=torch.amax, sum=torch.sum)
"""What the paper compares ASF with. Each reduces the axis that it is given."""


class FusingRoIExtractor(ExtractorStartsFromFPN, SingleRoIExtractor):
    """The base of the extractors that pool an RoI more than once, and fuse what they get."""

    has_float32_boxes = True

    def __init__(self, *args: Any, fusion: str, triton: bool | None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if fusion not in (known := ['asf', *BASELINE_FUSIONS]):
            raise ValueError(f'fusion must be one of {known}, not {fusion!r}.')
        self.mode, self.pool = fusion, Pooler.like(self, triton)

    def check_levels(self, feats: Sequence[Tensor]) -> None:
        if len(feats) != self.num_inputs:
            raise ValueError(f'Got {len(feats)} feature maps, but featmap_strides is {self.featmap_strides}.')

    def extra_repr(self) -> str:
        return f'fusion={self.mode!r}'


@MODELS.register_module()
class SoftRoIExtractor(GatesStartFromFPN, FusingRoIExtractor):
    """Takes the arguments and the call of `SingleRoIExtractor`.

    Args:
        fusion: 'asf' is the paper's; 'max' (as in PANet) and 'sum' are its baselines.
        start_as_fpn: Start the gates at FPN's one-hot choice by size, instead of near 1/2. Only 'asf' has gates.
        triton: Whether to pool with the Triton kernel. By default, as `AUGFPN_TRITON` says.
    """

    def __init__(
        self, *args: Any, fusion: str = 'asf', start_as_fpn: bool = False, triton: bool | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, fusion=fusion, triton=triton, **kwargs)
        if fusion == 'asf':
            self.fusion = AdaptiveSpatialFusion(self.out_channels, self.num_inputs)
        self._set_start(fusion, start_as_fpn)

    def forward(
        self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None, taps: RoITaps | None = None
    ) -> Tensor:
        """(R, C, h, w) from the L maps P2..P5, for RoIs given as (R, 5) rows of image index, x1, y1, x2, y2.

        A caller that pools these regions from other maps too passes their `taps`, from `self.pool.find_taps`.
        """
        self.check_levels(feats)
        regions = rois if roi_scale_factor is None else self.roi_rescale(rois, roi_scale_factor)
        pooled = self.pool(feats, regions, taps=taps)  # (R, L, C, h, w)
        if self.mode in BASELINE_FUSIONS:
            return BASELINE_FUSIONS[self.mode](pooled, 1).contiguous()
        return self.fusion(pooled, self.gate_shift(levels_by_size(self, rois, len(feats)))).contiguous()
