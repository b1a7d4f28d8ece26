"""Casts the weights of many convolutions at once. Under mixed precision each would launch its own casts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Item = TypeVar('Item')


def autocast_dtype(x: Tensor) -> torch.dtype:
    """The dtype in which a convolution would read `x` now."""
    if x.dtype == torch.float64 or x.device.type not in ('cpu', 'cuda'):
        return x.dtype
    if hasattr(torch, 'get_autocast_dtype'):  # from torch 2.4
        return torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype
    if x.is_cuda:
        return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else x.dtype
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else x.dtype


def as_convolutions_read(weights: Tensor, scale: Tensor | None = None) -> Tensor:
    """(O, C, h, w) `weights`, times the (O, 1, 1, 1) `scale`: cast and channels-last, in one operation."""
    return _AsConvolutionsRead.apply(weights, scale)


def weights_cast_together(module: nn.Module, x: Tensor) -> AbstractContextManager:
    """Within it, `module`'s convolutions of channels-last maps like `x` use weights that were cast a stack at a time.

    It does nothing without mixed precision, or on the CPU, where stacking costs more than it saves.
    """
    if x.device.type == 'cpu':
        return nullcontext()
    layers = (layer for layer in module.modules() if isinstance(layer, nn.Conv2d))
    parameters = [p for layer in layers for p in (layer.weight, layer.bias) if p is not None]
    cast: dict[int, Tensor] = {}
    for stack in grouped(parameters, lambda p: (p.shape[1:], p.dtype, p.requires_grad)):
        dtype = autocast_dtype(stack[0])
        if len(stack) > 1 and dtype != stack[0].dtype:
            stacked = torch.cat(stack)
            stacked = as_convolutions_read(stacked) if stacked.ndim == 4 else stacked.to(dtype)
            cast.update(zip(map(id, stack), stacked.split([len(p) for p in stack])))
    return _Substitute(cast) if cast else nullcontext()


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


class _Substitute(TorchFunctionMode):
    def __init__(self, by_id: dict[int, Tensor]) -> None:
        super().__init__()
        self.by_id = by_id

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is F.conv2d:
            args = tuple(self.by_id.get(id(arg), arg) for arg in args)
        return func(*args, **kwargs or {})


class _AsConvolutionsRead(torch.autograd.Function):
    """The gradient is contiguous, like the parameters: autograd would otherwise copy each one's."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, scale: Tensor | None) -> Tensor:
        ctx.dtype = weights.dtype
        ctx.save_for_backward(weights if ctx.needs_input_grad[1] else None, scale)
        out = torch.empty_like(weights, dtype=autocast_dtype(weights), memory_format=torch.channels_last)
        return out.copy_(weights) if scale is None else torch.mul(weights, scale, out=out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        weights, scale = ctx.saved_tensors
        grad_scale = None if weights is None else (grad * weights).sum((1, 2, 3), keepdim=True)
        if scale is not None:
            grad = grad * scale
        return grad.to(ctx.dtype, memory_format=torch.contiguous_format).contiguous(), grad_scale
