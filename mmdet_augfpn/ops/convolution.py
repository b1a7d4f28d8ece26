"""Convolves channels-last float32 maps by matrix products, on the CPUs where that beats torch's own choice.

That is where MKL's products run at the core's peak: with AVX2 alone, and with Intel's AVX-512. On AMD, MKL leaves
AVX-512 out and oneDNN does not. So there, as on a GPU and in half precision, torch chooses.
"""

import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight
from torch.overrides import TorchFunctionMode

from . import winograd
from .autocast import autocast_dtype
from .tracing import is_being_traced

FEWEST_CHANNELS, FEWEST_CHANNELS_WITH_AVX512 = 64, 128
FEWEST_TILES, FEWEST_TILES_IN_TRAINING = 100, 32
"""Below these, Winograd's transforms cost more than they save."""

Pair = int | Sequence[int]


def prefers_products(x: Tensor) -> bool:
    """Whether matrix products are the faster way to convolve `x`."""
    if is_being_traced() or x.device.type != 'cpu' or x.dtype != torch.float32:
        return False
    return _has_mkl_at_full_speed() and autocast_dtype(x) == x.dtype


def faster_convolutions(x: Tensor) -> AbstractContextManager:
    """Within it, this thread's `nn.Conv2d` layers use `conv2d_by_products`, if that suits maps like `x`.

    It changes no layer, and no map's memory order.
    """
    return _ByProducts() if prefers_products(x) else nullcontext()


def conv2d_by_products(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """`F.conv2d`, to which it leaves all but plain 1x1 and large 3x3 convolutions of channels-last maps."""
    is_plain = groups == 1 and stride in (1, (1, 1)) and dilation in (1, (1, 1))
    if is_plain and _is_channels_last(input) and input.shape[1] == weight.shape[1]:
        kernel = weight.shape[2:]
        if kernel == (1, 1) and padding in (0, (0, 0)):
            return _Pointwise.apply(input, weight, bias)
        if kernel == (3, 3) and padding in (1, (1, 1)) and _repays_the_transforms(input, weight):
            return _Winograd.apply(input, weight, bias)
    return F.conv2d(input, weight, bias, stride, padding, dilation, groups)  # type: ignore[arg-type]


@cache
def _has_mkl_at_full_speed() -> bool:
    has_only_avx2 = torch.backends.cpu.get_cpu_capability() == 'AVX2'
    return torch.backends.mkl.is_available() and (has_only_avx2 or (_has_avx512() and _is_intel()))


def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == 'AVX512'


def _is_intel() -> bool:
    try:
        description = Path('/proc/cpuinfo').read_text()
    except OSError:  # not Linux
        description = platform.processor()
    return 'GenuineIntel' in description


def _suits_onednn(x: Tensor) -> bool:
    return x.dtype == torch.float32 and torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)


def _is_channels_last(x: Tensor) -> bool:
    return x.ndim == 4 and x.numel() > 0 and x.is_contiguous(memory_format=torch.channels_last)


def _repays_the_transforms(x: Tensor, weight: Tensor) -> bool:
    is_trained = weight.requires_grad and torch.is_grad_enabled()
    fewest_tiles = FEWEST_TILES_IN_TRAINING if is_trained else FEWEST_TILES
    fewest_channels = FEWEST_CHANNELS_WITH_AVX512 if _has_avx512() else FEWEST_CHANNELS
    return min(weight.shape[:2]) >= fewest_channels and winograd.count_tiles(len(x), *x.shape[2:]) >= fewest_tiles


class _ByProducts(TorchFunctionMode):
    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        return (conv2d_by_products if func is F.conv2d else func)(*args, **kwargs or {})


class _Pointwise(torch.autograd.Function):
    """Unlike `F.linear` on the pixels, it gives no view, which autograd would copy after each change in place."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        if _has_avx512() and _suits_onednn(x):
            # It adds the bias in the same pass. `F.conv2d` would pass it over when there is one thread.
            return torch.mkldnn_convolution(x, weight, bias, padding=(0, 0), stride=(1, 1), dilation=(1, 1), groups=1)
        out = _empty_map(x, len(weight))
        rows = torch.mm(_rows(x), weight.flatten(1).T, out=_rows(out))
        if bias is not None:
            rows.add_(bias)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (x, weight), rows = ctx.saved_tensors, _rows(grad)
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        return (
            (rows @ weight.flatten(1)).view(_pixels(x).shape).permute(0, 3, 1, 2) if needs_x else None,
            (rows.T @ _rows(x)).view(weight.shape) if needs_weight else None,
            rows.sum(0) if needs_bias else None,
        )


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = _empty_map(x, len(weight))
        winograd.convolve(_pixels(x), weight, bias, _pixels(out))
        return out

    @staticmethod
    @torch.autocast('cpu', enabled=False)  # the transforms need all of float32's digits
    def backward(ctx: Any, grad: Tensor) -> tuple:
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        grad = grad.contiguous(memory_format=torch.channels_last)
        grad_x = _Winograd.apply(grad, weight.flip(2, 3).transpose(0, 1), None) if needs_x else None
        grad_weight = None
        if needs_weight and torch.is_grad_enabled():  # it will be differentiated again
            grad_weight = conv2d_weight(x, weight.shape, grad, padding=1)
        elif needs_weight:
            grad_weight = winograd.weight_gradient(_pixels(x), _pixels(grad))
        return grad_x, grad_weight, _rows(grad).sum(0) if needs_bias else None


def _empty_map(like: Tensor, channels: int) -> Tensor:
    shape = (len(like), channels, *like.shape[2:])
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=torch.channels_last)


def _pixels(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def _rows(x: Tensor) -> Tensor:
    return _pixels(x).reshape(-1, x.shape[1])
