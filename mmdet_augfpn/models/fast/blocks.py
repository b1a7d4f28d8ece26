"""Restates the blocks of stock backbones as plain steps, in which a convolution and its frozen norm are one."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.models.backbones import resnet, resnext
from mmdet.models.layers import InvertedResidual, ResLayer
from torch import Tensor, nn

from ...ops import conv2d_by_products, prefers_products
from .folding import Folded, Pair, fold

CONTAINERS = (ConvModule, InvertedResidual, ResLayer, resnet.BasicBlock, resnet.Bottleneck, resnext.Bottleneck)
"""The classes whose `forward` is restated here."""

Step = Callable[[Tensor], Tensor]


def run_stages(stages: Sequence[Sequence[nn.Module]], x: Tensor, wanted: Sequence[int]) -> list[Tensor]:
    """The outputs of the `wanted` stages, each of which is a list of layers, for a channels-last `x`."""
    plan = _Plan(conv2d_by_products if prefers_products(x) else F.conv2d)
    steps = [plan.steps_of(layers) for layers in stages]
    plan.folded = fold(plan.pairs)
    outputs = []
    for index, stage in enumerate(steps):
        x = _run(stage, x)
        if index in wanted:
            outputs.append(x)
    return outputs


class _Plan:
    """Turns layers into steps, and collects the `pairs` that must be `folded` before a step runs."""

    def __init__(self, conv2d: Callable[..., Tensor]) -> None:
        self.conv2d = conv2d
        self.pairs: list[Pair] = []
        self.folded: list[Folded] = []

    def steps_of(self, layers: Iterable[nn.Module]) -> list[Step]:
        steps: list[Step] = []
        waiting = list(layers)
        while waiting:
            layer = waiting.pop(0)
            if isinstance(layer, nn.Conv2d):
                if waiting and (pair := Pair.of(layer, waiting[0])):
                    steps.append(partial(self._convolve_folded, layer, len(self.pairs)))
                    self.pairs.append(pair)
                    waiting.pop(0)
                else:
                    steps.append(partial(self._convolve, layer, layer.weight, layer.bias))
            elif isinstance(layer, nn.Sequential):
                steps += self.steps_of(layer)
            elif isinstance(layer, ConvModule):
                steps += self.steps_of(layer.children())
            elif isinstance(layer, resnet.BasicBlock | resnet.Bottleneck):
                steps += self._residual_block(layer)
            elif isinstance(layer, InvertedResidual):
                steps += self._inverted_residual(layer)
            elif isinstance(layer, nn.ReLU6) and layer.inplace:
                steps.append(_relu6_)
            else:
                steps.append(layer)
        return steps

    def _residual_block(self, block: resnet.BasicBlock | resnet.Bottleneck) -> list[Step]:
        branch = [block.conv1, block.norm1, block.relu, block.conv2, block.norm2]
        if isinstance(block, resnet.Bottleneck):
            branch += [block.relu, block.conv3, block.norm3]
        shortcut = [] if block.downsample is None else [block.downsample]
        return [partial(_add_up, self.steps_of(branch), self.steps_of(shortcut)), block.relu]

    def _inverted_residual(self, block: InvertedResidual) -> list[Step]:
        expansion = [block.expand_conv] if block.with_expand_conv else []
        branch = self.steps_of([*expansion, block.depthwise_conv, block.linear_conv])
        return [partial(_add_up, [*branch, block.drop_path], [])] if block.with_res_shortcut else branch

    def _convolve_folded(self, conv: nn.Conv2d, index: int, x: Tensor) -> Tensor:
        folded = self.folded[index]
        return self._convolve(conv, folded.scaled_weight(), folded.bias, x)

    def _convolve(self, conv: nn.Conv2d, weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
        if conv.padding_mode != 'zeros':
            return conv._conv_forward(x, weight, bias)
        is_pointwise = conv.kernel_size == (1, 1) and conv.padding == (0, 0)
        is_strided = conv.stride != (1, 1)
        if is_pointwise and is_strided and conv.in_channels % 16:  # channels-last, that crashes torch 2.1
            return F.conv2d(x[:, :, :: conv.stride[0], :: conv.stride[1]], weight, bias, groups=conv.groups)
        return self.conv2d(x, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups)


def _run(steps: Iterable[Step], x: Tensor) -> Tensor:
    for step in steps:
        x = step(x)
    return x


def _add_up(branch: list[Step], shortcut: list[Step], x: Tensor) -> Tensor:
    return _run(branch, x).add_(_run(shortcut, x))


def _relu6_(x: Tensor) -> Tensor:
    return _ReLU6.apply(x) if x.requires_grad else F.relu6(x, inplace=True)


class _ReLU6(torch.autograd.Function):
    """In place. Torch's own keeps a copy of its input, though the output tells as well where it has clipped."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return F.relu6(x, inplace=True)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.hardtanh_backward(grad, *ctx.saved_tensors, 0, 6)
