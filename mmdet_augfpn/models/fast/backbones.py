"""Stock backbones that run channels-last, with each frozen BatchNorm folded into its convolution."""

from collections.abc import Sequence

from mmdet.models.backbones import MobileNetV2, ResNet, ResNeXt
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops import to_channels_last, to_contiguous
from ..shortcuts import may_take_shortcuts
from .folding import CONTAINERS, run_folded


@MODELS.register_module()
class FastResNet(ResNet):
    """`ResNet`. With `dcn`, `plugins`, `conv_cfg`, `with_cp` or a hook on a layer, it runs the stock code."""

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if self.plugins or not _may_fold(self, x):
            return super().forward(x)
        stem = [self.stem] if self.deep_stem else [self.conv1, self.norm1, self.relu]
        return _run_stages(self, [*stem, self.maxpool], self.res_layers, x)


@MODELS.register_module()
class FastResNeXt(FastResNet, ResNeXt):
    """`ResNeXt`, with the `forward` of `FastResNet`."""


@MODELS.register_module()
class FastMobileNetV2(MobileNetV2):
    """`MobileNetV2`. With `conv_cfg`, `with_cp` or a hook on a layer, it runs the stock code."""

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if not _may_fold(self, x):
            return super().forward(x)
        return _run_stages(self, [self.conv1], self.layers, x)


def _may_fold(backbone: nn.Module, x: object) -> bool:
    return isinstance(x, Tensor) and may_take_shortcuts(backbone, *CONTAINERS)  # torch.fx passes a proxy


def _run_stages(
    backbone: ResNet | MobileNetV2, stem: Sequence[nn.Module], stage_names: Sequence[str], x: Tensor
) -> tuple[Tensor, ...]:
    x = run_folded(stem, to_channels_last(x))
    outputs = []
    for index, name in enumerate(stage_names[: max(backbone.out_indices) + 1]):
        x = run_folded([getattr(backbone, name)], x)
        if index in backbone.out_indices:
            outputs.append(to_contiguous(x))
    return tuple(outputs)
