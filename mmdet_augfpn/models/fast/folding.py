"""Runs the blocks of stock backbones with each frozen BatchNorm folded into the convolution before it."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.models.backbones import resnet, resnext
from mmdet.models.layers import InvertedResidual, ResLayer
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

CONTAINERS = (ConvModule, InvertedResidual, ResLayer, resnet.BasicBlock, resnet.Bottleneck, resnext.Bottleneck)
"""The classes whose `forward` is restated here."""


def run_folded(layers: Iterable[nn.Module], x: Tensor) -> Tensor:
    """What calling `layers` one after the other gives."""
    waiting = list(layers)
    while waiting:
        layer = waiting.pop(0)
        if isinstance(layer, nn.Conv2d):
            weight: Tensor = layer.weight
            bias: Tensor | None = layer.bias
            if waiting and (folded := _fold(layer, waiting[0])):
                weight, bias = folded
                waiting.pop(0)
            x = _convolve(x, layer, weight, bias)
        elif isinstance(layer, nn.Sequential):
            x = run_folded(layer, x)
        elif isinstance(layer, ConvModule):
            x = run_folded(layer.children(), x)
        elif isinstance(layer, resnet.BasicBlock | resnet.Bottleneck):
            x = _residual_block(layer, x)
        elif isinstance(layer, InvertedResidual):
            x = _inverted_residual(layer, x)
        else:
            x = layer(x)
    return x


def _residual_block(block: resnet.BasicBlock | resnet.Bottleneck, x: Tensor) -> Tensor:
    branch = [block.conv1, block.norm1, block.relu, block.conv2, block.norm2]
    if isinstance(block, resnet.Bottleneck):
        branch += [block.relu, block.conv3, block.norm3]
    shortcut = x if block.downsample is None else run_folded([block.downsample], x)
    return block.relu(run_folded(branch, x).add_(shortcut))


def _inverted_residual(block: InvertedResidual, x: Tensor) -> Tensor:
    expansion = [block.expand_conv] if block.with_expand_conv else []
    branch = run_folded([*expansion, block.depthwise_conv, block.linear_conv], x)
    return block.drop_path(branch).add_(x) if block.with_res_shortcut else branch


def _fold(conv: nn.Conv2d, norm: nn.Module) -> tuple[Tensor, Tensor] | None:
    """The weight and bias of norm(conv(x)) as one convolution, if `norm` is a BatchNorm with fixed statistics.

    The norm's own weight and bias still train through them.
    """
    if not isinstance(norm, _BatchNorm) or norm.training or not norm.affine:
        return None
    if norm.running_mean is None or norm.running_var is None:
        return None
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    mean = norm.running_mean if conv.bias is None else norm.running_mean - conv.bias
    return conv.weight * scale.view(-1, 1, 1, 1), torch.addcmul(norm.bias, scale, mean, value=-1)


def _convolve(x: Tensor, conv: nn.Conv2d, weight: Tensor, bias: Tensor | None) -> Tensor:
    is_pointwise = conv.kernel_size == (1, 1) and conv.padding == (0, 0)
    is_strided = conv.stride != (1, 1)
    if is_pointwise and is_strided and conv.in_channels % 16:  # channels-last, that crashes torch 2.1
        return F.conv2d(x[:, :, :: conv.stride[0], :: conv.stride[1]], weight, bias, groups=conv.groups)
    return conv._conv_forward(x, weight, bias)
