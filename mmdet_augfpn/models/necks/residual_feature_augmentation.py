"""The neck `AugFPN`: FPN with Residual Feature Augmentation."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.necks import FPN
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops import adaptive_avg_pool, bilinear_upsample
from ..fpn_start import StartsFromFPN
from ..layers import AdaptiveSpatialFusion
from .pyramid import Pyramid

if 'AugFPN' in MODELS.module_dict:
    raise ImportError(
        f'A class named AugFPN is already registered by {MODELS.get("AugFPN").__module__}, probably the empty one '
        "from MMDetection's tutorial. Remove that class, and its entry in custom_imports or in an __init__.py."
    )


@MODELS.register_module()
class AugFPN(StartsFromFPN, FPN):
    """FPN whose top level also receives context, M6, pooled from the top backbone map at several ratios.

    Takes every argument of `FPN` and keeps its parameter names. In training it returns a `Pyramid`.
    After loading an FPN's weights M6 is zero, so it starts as that FPN.

    Args:
        pool_ratios: Sizes of the context maps, as shares of the top map's. With () this is an FPN.
        context_merge: The top-down path starts from M5 + M6 ('sum') or conv3x3(concat(M5, M6)) ('concat').
    """

    def __init__(
        self, *args: Any, pool_ratios: Sequence[float] = (0.1, 0.2, 0.3), context_merge: str = 'sum', **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if context_merge not in ('sum', 'concat'):
            raise ValueError(f"context_merge must be 'sum' or 'concat', not {context_merge!r}.")
        if not all(0 < ratio <= 1 for ratio in pool_ratios):
            raise ValueError(f'pool_ratios are shares of the top map, in (0, 1]; got {pool_ratios}.')
        self.pool_ratios = tuple(pool_ratios)
        top, channels = self.in_channels[self.backbone_end_level - 1], self.out_channels
        self.context = nn.ModuleList(nn.Conv2d(top, channels, 1) for _ in pool_ratios)
        if pool_ratios:
            self.fusion = AdaptiveSpatialFusion(channels, len(pool_ratios))
        concat = pool_ratios and context_merge == 'concat'
        self.merge = nn.Conv2d(2 * channels, channels, 3, padding=1) if concat else None

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Backbone maps C2..C5 to P2..P6, finest first."""
        if len(inputs) != len(self.in_channels):
            raise ValueError(f'The backbone gives {len(inputs)} maps, but in_channels is {self.in_channels}.')
        inputs = inputs[self.start_level : self.backbone_end_level]
        laterals = [conv(c) for conv, c in zip(self.lateral_convs, inputs)]

        top, m6 = laterals[-1], None
        if self.pool_ratios:
            m6 = self.residual_context(inputs[-1])
            top = top + m6 if self.merge is None else self.merge(torch.cat([top, m6], dim=1))
        merged = [top]
        for lateral in reversed(laterals[:-1]):
            size = {} if 'scale_factor' in self.upsample_cfg else dict(size=lateral.shape[2:])
            merged.insert(0, lateral + F.interpolate(merged[0], **size, **self.upsample_cfg))
        outs = [conv(m) for conv, m in zip(self.fpn_convs, merged)]

        outs += self._extra_levels(dict(on_input=inputs[-1], on_lateral=top, on_output=outs[-1]), m6)
        return Pyramid(outs, laterals) if self.training else tuple(outs)

    def residual_context(self, c5: Tensor) -> Tensor:
        """M6: C5 pooled at each ratio, reduced to `out_channels`, upsampled again and fused."""
        height, width = c5.shape[2:]
        maps = []
        for ratio, conv in zip(self.pool_ratios, self.context):
            pooled = adaptive_avg_pool(c5, (_share(height, ratio), _share(width, ratio)))
            maps.append(bilinear_upsample(conv(pooled), (height, width)))
        return self.fusion(torch.stack(maps, dim=1))

    def _extra_levels(self, sources: dict[str, Tensor], m6: Tensor | None) -> list[Tensor]:
        level = sources[self.add_extra_convs or 'on_output']
        levels: list[Tensor] = []
        for i in range(len(self.lateral_convs), self.num_outs):
            if not self.add_extra_convs:
                level = F.max_pool2d(level, 1, stride=2)
            elif levels:
                level = self.fpn_convs[i](F.relu(level) if self.relu_before_extra_convs else level)
            else:
                level = self.fpn_convs[i](level) + (0 if m6 is None else m6.mean((2, 3), keepdim=True))
            levels.append(level)
        return levels

    def extra_repr(self) -> str:
        return f'pool_ratios={self.pool_ratios}'


def _share(size: int, ratio: float) -> int:
    """max(1, floor(size * ratio)) in integer arithmetic without a branch, so that an exporter can trace it."""
    fraction = Fraction(ratio).limit_denominator(10_000)
    cells = size * fraction.numerator // fraction.denominator
    return cells + 1 // (cells + 1)
