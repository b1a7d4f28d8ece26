"""Soft RoI Selection: every RoI is read from every level, and learns how much of each to use."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor

from ..fpn_start import StartsFromFPN, with_size_rule
from ..layers import AdaptiveSpatialFusion
from .pooling import Pooler, levels_by_size


@MODELS.register_module()
class SoftRoIExtractor(StartsFromFPN, SingleRoIExtractor):
    """Pools each RoI from all levels and fuses them. Takes the arguments and the call of `SingleRoIExtractor`.

    Args:
        fusion: 'asf' is the paper's; 'max' (as in PANet) and 'sum' are its baselines.
        start_as_fpn: Start the gates at FPN's one-hot choice by size, instead of near 1/2.
    """

    size_rule: Tensor

    def __init__(
        self, *args: Any, fusion: str = 'asf', start_as_fpn: bool = False, triton: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if fusion not in ('asf', 'max', 'sum') or (start_as_fpn and fusion != 'asf'):
            raise ValueError(f"fusion must be 'asf', or without start_as_fpn 'max' or 'sum'; got {fusion!r}.")
        self.mode, self.pool = fusion, Pooler.like(self, triton)
        if fusion == 'asf':
            self.fusion = AdaptiveSpatialFusion(self.out_channels, self.num_inputs)
            # 0 or 1. It is saved with the weights, which are meaningless without it.
            self.register_buffer('size_rule', torch.zeros(()))
        else:
            self.register_buffer(f'fused_by_{fusion}', torch.ones(()))  # or the checkpoint would pass for an FPN's
        if start_as_fpn:
            self.load_state_dict(with_size_rule(self.state_dict()))

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        if len(feats) != self.num_inputs:
            raise ValueError(f'Got {len(feats)} feature maps, but featmap_strides is {self.featmap_strides}.')
        levels = levels_by_size(self, rois, len(feats))
        if roi_scale_factor is not None:
            rois = self.roi_rescale(rois, roi_scale_factor)
        pooled = self.pool(feats, rois)
        if self.mode == 'asf':
            return self.fusion(pooled, self.gate_shift(levels)).contiguous()
        return (pooled.amax(1) if self.mode == 'max' else pooled.sum(1)).contiguous()

    def gate_shift(self, levels: Tensor) -> Tensor:
        """Zero in the paper's form. Under the size rule, it moves gates of 1/2 to FPN's one-hot choice."""
        one_hot = levels[:, None] == torch.arange(self.num_inputs, device=levels.device)
        return (self.size_rule * (one_hot.float() - 0.5))[:, :, None, None]

    def extra_repr(self) -> str:
        return f'fusion={self.mode!r}'
