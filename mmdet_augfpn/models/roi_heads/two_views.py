"""Soft RoI Selection's form for small data. It is ours, and not the paper's.

A small object fills one cell of the coarser levels or less, so to read its box there again adds little. What those
levels can add is its surroundings. So the RoI is read on FPN's own level l, and a wider view of it on the next:

    features = ASF(RoIAlign(P_l, roi), conv1x1(RoIAlign(P_l+1, roi enlarged)))

The convolution starts at zero and the gates at one, so a new model computes what its FPN does.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..layers import AdaptiveSpatialFusion
from ..layers.pooling import levels_by_size
from .soft_roi_selection import BASELINE_FUSIONS, FusingRoIExtractor


class View(NamedTuple):
    regions: Tensor
    """(R, 5) rows of image index, x1, y1, x2, y2."""
    levels: Tensor
    """(R,): the map that each is read from."""


@MODELS.register_module()
class TwoViewRoIExtractor(FusingRoIExtractor):
    """Takes the arguments and the call of `SingleRoIExtractor`.

    Args:
        wider_by: How many times the RoI's width and height the second view has.
        gate_channels: The width of ASF's hidden layer.
        fusion: 'max' and 'sum' reduce the two views as they are, without the convolution or the gates.
        start_as_fpn: False leaves the convolution and the gates random.
        triton: Whether to pool with the Triton kernel. By default, as `AUGFPN_TRITON` says.
    """

    def __init__(
        self,
        *args: Any,
        wider_by: float = 2.0,
        gate_channels: int = 16,
        fusion: str = 'asf',
        start_as_fpn: bool = True,
        triton: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, fusion=fusion, triton=triton, **kwargs)
        if wider_by <= 0:
            raise ValueError(f'wider_by must be above 0, not {wider_by}.')
        self.wider_by = wider_by
        if fusion == 'asf':
            self.context = nn.Conv2d(self.out_channels, self.out_channels, 1)
            self.fusion = AdaptiveSpatialFusion(self.out_channels, 2, gate_channels)
        self._set_start(fusion, start_as_fpn)

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        """(R, C, h, w) from the L maps P2..P5, for RoIs given as (R, 5) rows of image index, x1, y1, x2, y2."""
        self.check_levels(feats)
        regions, levels = map(torch.cat, zip(*self.views(rois, roi_scale_factor)))
        own, wider = self.pool.from_own_levels(feats, regions, levels).split([rois.shape[0]] * 2)
        return self.fuse(own, wider).contiguous()

    def views(self, rois: Tensor, roi_scale_factor: float | None = None) -> tuple[View, View]:
        """FPN's own, and the wider one. On the top level, that stays on the top level."""
        levels = levels_by_size(self, rois, self.num_inputs)
        regions = rois if roi_scale_factor is None else self.roi_rescale(rois, roi_scale_factor)
        next_levels = levels + (levels < self.num_inputs - 1).long()
        return View(regions, levels), View(self.roi_rescale(regions, self.wider_by), next_levels)

    def fuse(self, own: Tensor, wider: Tensor) -> Tensor:
        """(R, C, h, w), from what was pooled for each view."""
        if self.mode in BASELINE_FUSIONS:
            return BASELINE_FUSIONS[self.mode](torch.stack([own, wider], dim=1), 1)
        return self.fusion(self.stacked(own, wider), self.gate_shift())

    def gate_shift(self) -> Tensor:
        """Added to the gates. In a model that started as an FPN, `size_rule` is 1, and gates of 1/2 become one."""
        return 0.5 * self.size_rule

    def stacked(self, own: Tensor, wider: Tensor) -> Tensor:
        """(R, 2, C, h, w): ASF's maps. Unlike `torch.stack`, this keeps them channels-last."""
        joined = torch.cat([own, self.context(wider).to(own.dtype)], dim=1)
        return joined.view(own.shape[0], 2, self.out_channels, *self.pool.output_size)

    def extra_repr(self) -> str:
        return f'{super().extra_repr()}, wider_by={self.wider_by}'
