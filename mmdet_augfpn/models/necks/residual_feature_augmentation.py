"""Residual Feature Augmentation (Guo et al., AugFPN, CVPR 2020).

FPN's top level, M5, loses information when its channels are cut, and has no level above to make up for it. So it is
given context that is pooled from the top backbone map, C5, at several ratios of that map's size:

    M6 = ASF(upsample(conv1x1_r(pool_r(C5))) for each ratio r)

The top-down path starts from M5 + M6, and goes on as in FPN.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.necks import FPN
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops import adaptive_avg_pool, bilinear_upsample, scaled_size
from ..fpn_start import NeckStartsFromFPN
from ..layers import AdaptiveSpatialFusion
from .pyramid import Pyramid, runs_channels_last


@MODELS.register_module()
class AugFPN(NeckStartsFromFPN, FPN):
    """Takes every argument of `FPN` and keeps its parameter names.

    Args:
        pool_ratios: Sizes of the context maps, as shares of the top map's. With () this is an FPN.
        context_merge: The top-down path starts from M5 + M6 ('sum') or conv3x3(concat(M5, M6)) ('concat').
        start_as_fpn: Start with M6 at zero, instead of at random.
    """

    def __init__(
        self,
        *args: Any,
        pool_ratios: Sequence[float] = (0.1, 0.2, 0.3),
        context_merge: str = 'sum',
        start_as_fpn: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if context_merge not in ('sum', 'concat'):
            raise ValueError(f"context_merge must be 'sum' or 'concat', not {context_merge!r}.")
        if not all(0 < ratio <= 1 for ratio in pool_ratios):
            raise ValueError(f'pool_ratios are shares of the top map, in (0, 1]; got {pool_ratios}.')
        self.pool_ratios = tuple(pool_ratios)
        c5_channels, channels = self.in_channels[self.backbone_end_level - 1], self.out_channels
        self.context = nn.ModuleList(nn.Conv2d(c5_channels, channels, 1) for _ in pool_ratios)
        self.merge: nn.Conv2d | None = None
        if pool_ratios:
            self.fusion = AdaptiveSpatialFusion(channels, len(pool_ratios))
            if context_merge == 'concat':
                self.merge = nn.Conv2d(2 * channels, channels, 3, padding=1)
        self._set_start(start_as_fpn)

    @runs_channels_last
    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Backbone maps C2..C5 to P2..P6, finest first. In training, a `Pyramid` that also carries M2..M5."""
        if len(inputs) != len(self.in_channels):
            raise ValueError(f'The backbone gives {len(inputs)} maps, but in_channels is {self.in_channels}.')
        inputs = inputs[self.start_level : self.backbone_end_level]
        laterals = [conv(c) for conv, c in zip(self.lateral_convs, inputs)]
        c5, m5 = inputs[-1], laterals[-1]

        top, m6 = m5, None
        if self.pool_ratios:
            m6 = self.residual_context(c5)
            top = m5 + m6 if self.merge is None else self.merge(torch.cat([m5, m6], dim=1))

        outputs = [conv(m) for conv, m in zip(self.fpn_convs, self._top_down(top, laterals[:-1]))]
        outputs += self._extra_levels(c5, top, outputs[-1], m6)
        return Pyramid(outputs, laterals=laterals) if self.training else tuple(outputs)

    def residual_context(self, c5: Tensor) -> Tensor:
        """M6, of C5's height and width."""
        height, width = c5.shape[2:]
        contexts = []
        for ratio, conv in zip(self.pool_ratios, self.context):
            pooled = adaptive_avg_pool(c5, (scaled_size(height, ratio), scaled_size(width, ratio)))
            contexts.append(bilinear_upsample(conv(pooled), (height, width)))
        return self.fusion(torch.stack(contexts, dim=1))

    def _top_down(self, top: Tensor, laterals_below: Sequence[Tensor]) -> list[Tensor]:
        """As in FPN, each lateral is added to the upsampled level above it. The result is finest first."""
        levels = [top]
        for lateral in reversed(laterals_below):
            size = None if 'scale_factor' in self.upsample_cfg else lateral.shape[2:]
            levels.append(lateral + F.interpolate(levels[-1], size, **self.upsample_cfg))
        return levels[::-1]

    def _extra_levels(self, c5: Tensor, top: Tensor, p5: Tensor, m6: Tensor | None) -> list[Tensor]:
        """The levels above P5, as in FPN. Where convolutions make them, the first also gets the mean of M6."""
        level = dict(on_input=c5, on_lateral=top, on_output=p5)[self.add_extra_convs or 'on_output']
        levels: list[Tensor] = []
        for i in range(len(self.lateral_convs), self.num_outs):
            is_first = not levels
            if not self.add_extra_convs:
                level = F.max_pool2d(level, 1, stride=2)
            elif is_first:
                level = self.fpn_convs[i](level)
                if m6 is not None:
                    level = level + m6.mean(dim=(2, 3), keepdim=True)
            else:
                level = self.fpn_convs[i](F.relu(level) if self.relu_before_extra_convs else level)
            levels.append(level)
        return levels

    def extra_repr(self) -> str:
        return f'pool_ratios={self.pool_ratios}'
