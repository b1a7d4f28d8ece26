"""Stock backbones, run channels-last with each frozen BatchNorm folded into its convolution."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.models.backbones import MobileNetV2, ResNet, ResNeXt
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...compat.layout import guard_mmcv_layers
from .limits import refuse


def conv_norm(x: Tensor, conv: nn.Conv2d, norm: Any) -> Tensor:
    """norm(conv(x)). With running statistics that is one convolution, through which scale and bias still train."""
    stride: Any = conv.stride
    if conv.kernel_size == (1, 1) != stride and conv.in_channels % 16:  # channels-last, this crashes torch 2.1
        x, stride = x[:, :, :: stride[0], :: stride[1]], 1
    geometry: tuple = stride, conv.padding, conv.dilation, conv.groups
    if norm.training or getattr(norm, 'running_var', None) is None or not norm.affine:
        return norm(F.conv2d(x, conv.weight, None, *geometry))
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return F.conv2d(x, conv.weight * scale[:, None, None, None], norm.bias - scale * norm.running_mean, *geometry)


def _run(layers: Any, x: Tensor) -> Tensor:
    """Runs a sequence of layers in which every convolution is followed by its norm."""
    layers = iter(layers)
    for layer in layers:
        x = conv_norm(x, layer, next(layers)) if isinstance(layer, nn.Conv2d) else layer(x)
    return x


class _FoldedResNet(ResNet):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        refuse(self, **{name: kwargs.get(name) for name in ('dcn', 'plugins', 'conv_cfg', 'with_cp')})
        super().__init__(*args, **kwargs)
        guard_mmcv_layers()

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = x.contiguous(memory_format=torch.channels_last)
        x = self.maxpool(_run(self.stem if self.deep_stem else [self.conv1, self.norm1, self.relu], x))
        stages = []
        for name in self.res_layers:
            for block in getattr(self, name):
                layers = [block.conv1, block.norm1, block.relu, block.conv2, block.norm2]
                layers += [block.relu, block.conv3, block.norm3] if hasattr(block, 'conv3') else []
                x = _run(layers, x).add_(_run(block.downsample or [], x)).relu_()
            stages.append(x)
        return tuple(stage for i, stage in enumerate(stages) if i in self.out_indices)


@MODELS.register_module()
class FastResNet(_FoldedResNet, ResNet):
    """`ResNet` without `dcn`, `plugins`, `conv_cfg` or `with_cp`."""


@MODELS.register_module()
class FastResNeXt(_FoldedResNet, ResNeXt):
    """`ResNeXt` without `dcn`, `plugins`, `conv_cfg` or `with_cp`."""


@MODELS.register_module()
class FastMobileNetV2(MobileNetV2):
    """`MobileNetV2` without `conv_cfg` or `with_cp`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        guard_mmcv_layers()
        refuse(self, conv_cfg=self.conv_cfg, with_cp=self.with_cp, norm_cfg=not self.norm_cfg)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = _run(_layers(self.conv1), x.contiguous(memory_format=torch.channels_last))
        stages = []
        for name in self.layers[: max(self.out_indices) + 1]:
            stage = getattr(self, name)
            for block in stage if isinstance(stage, nn.Sequential) else [stage]:
                y = _run(_layers(block), x)
                x = y.add_(x) if getattr(block, 'with_res_shortcut', False) else y
            stages.append(x)
        return tuple(stage for i, stage in enumerate(stages) if i in self.out_indices)


def _layers(block: nn.Module) -> list[Callable]:
    """The convolutions, norms and activations of a block's `ConvModule`s, in order."""
    return [layer for unit in block.modules() if isinstance(unit, ConvModule) for layer in unit.children()]
