"""Moves (B, C, H, W) maps between the two memory orders, where they enter and leave our modules.

Convolutions and pooling are fastest channels-last. Other code expects contiguous maps and gradients: `view` raises on
anything else, and mmcv's compiled ops misread it without an error. So our modules hand over contiguous maps.
"""

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from .tracing import is_being_traced


def to_contiguous(x: Tensor) -> Tensor:
    """`x`, for code that is not ours. Whatever made `x` must accept a gradient in either order."""
    if x.is_contiguous():
        return x
    return _CopyInBands.apply(x) if x.device.type == 'cpu' else x.contiguous()


def to_channels_last(x: Tensor) -> Tensor:
    """`x`, for our code. If another's code made it contiguous, its gradient is contiguous too."""
    if is_being_traced() or x.is_contiguous(memory_format=torch.channels_last):
        return x
    return _Reorder.apply(x)


class _CopyInBands(torch.autograd.Function):
    """`x.contiguous()`, a band of rows at a time. A band stays in the CPU's cache, so this is three times as fast."""

    BAND_VALUES = 2**17

    @staticmethod
    def forward(ctx: FunctionCtx, x: Tensor) -> Tensor:
        copy = x.new_empty(x.shape)
        rows = max(_CopyInBands.BAND_VALUES // (x.shape[1] * x.shape[3]), 1)
        for target, source in zip(copy.split(rows, dim=2), x.split(rows, dim=2)):
            target.copy_(source)
        return copy

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: Tensor) -> Tensor:
        return grads[0]


class _Reorder(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last)

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: Tensor) -> Tensor:
        return to_contiguous(grads[0])
