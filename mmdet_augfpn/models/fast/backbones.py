"""Stock backbones that run channels-last, with each frozen BatchNorm folded into its convolution."""

from collections.abc import Sequence

from mmdet.models.backbones import MobileNetV2, ResNet, ResNeXt
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops import to_channels_last, to_contiguous
from ..shortcuts import may_take_shortcuts
from .blocks import CONTAINERS, run_stages


class _FoldingBackbone(nn.Module):
    """The `forward` of the stock backbone that follows it among a class's bases."""

    out_indices: Sequence[int]

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if not self.may_fold(x):
            return super().forward(x)
        return tuple(to_contiguous(level) for level in self.forward_channels_last(x))

    def may_fold(self, x: object) -> bool:
        return isinstance(x, Tensor) and may_take_shortcuts(self, *CONTAINERS)  # torch.fx passes a proxy

    def forward_channels_last(self, x: Tensor) -> list[Tensor]:
        """The outputs before they are made contiguous. Only where `may_fold`."""
        stem, stage_names = self._stem_and_stage_names()
        stages = [[getattr(self, name)] for name in stage_names[: max(self.out_indices) + 1]]
        stages[0] = stem + stages[0]
        return run_stages(stages, to_channels_last(x), self.out_indices)

    def _stem_and_stage_names(self) -> tuple[list[nn.Module], list[str]]:
        raise NotImplementedError


@MODELS.register_module()
class FastResNet(_FoldingBackbone, ResNet):
    """`ResNet`. With `dcn`, `plugins`, `conv_cfg`, `with_cp` or a hook on a layer, it runs the stock code."""

    stem: nn.Module
    conv1: nn.Module
    norm1: nn.Module
    relu: nn.Module
    maxpool: nn.Module
    res_layers: list[str]

    def may_fold(self, x: object) -> bool:
        return not self.plugins and super().may_fold(x)

    def _stem_and_stage_names(self) -> tuple[list[nn.Module], list[str]]:
        stem = [self.stem] if self.deep_stem else [self.conv1, self.norm1, self.relu]
        return [*stem, self.maxpool], self.res_layers


@MODELS.register_module()
class FastResNeXt(FastResNet, ResNeXt):
    """`ResNeXt`, with the `forward` of `FastResNet`."""


@MODELS.register_module()
class FastMobileNetV2(_FoldingBackbone, MobileNetV2):
    """`MobileNetV2`. With `conv_cfg`, `with_cp` or a hook on a layer, it runs the stock code."""

    conv1: nn.Module
    layers: list[str]

    def _stem_and_stage_names(self) -> tuple[list[nn.Module], list[str]]:
        return [self.conv1], self.layers
