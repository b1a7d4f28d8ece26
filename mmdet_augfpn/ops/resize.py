"""Pooling and upsampling as two small matrix products.

Unlike torch's own ops, these have a deterministic backward pass on CUDA, and export to ONNX at any size.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from .constants import cached_on_device
from .layout import to_channels_last
from .tracing import is_being_traced


def scaled_size(size: int, ratio: float) -> int:
    """max(1, floor(size * ratio)), exactly. A tracer passes `size` as a tensor, and gets one."""
    fraction = Fraction(ratio).limit_denominator(10_000)
    cells = size * fraction.numerator // fraction.denominator
    if isinstance(cells, Tensor):
        return cells.float().clamp(min=1).long()  # ONNX's opset 11, which MMDeploy uses, cannot clamp integers
    return max(cells, 1)


def adaptive_avg_pool(x: Tensor, size: tuple[int, int]) -> Tensor:
    """`F.adaptive_avg_pool2d(x, size)` for x of shape (B, C, H, W)."""
    return _resize(x, size, _windows)


def bilinear_upsample(x: Tensor, size: tuple[int, int]) -> Tensor:
    """`F.interpolate(x, size, mode='bilinear', align_corners=True)`."""
    return _resize(x, size, _tents)


@cached_on_device
def _windows(n_in: int, n_out: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    i, j = torch.arange(n_out, device=device)[:, None], torch.arange(n_in, device=device)
    overlaps = (((j + 1) * n_out > i * n_in) & (j * n_out < (i + 1) * n_in)).float()
    return (overlaps / overlaps.sum(1, keepdim=True)).to(dtype)


@cached_on_device
def _tents(n_in: int, n_out: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    i, j = torch.arange(n_out, device=device)[:, None], torch.arange(n_in, device=device)
    source = (i * j[-1]).float() / i[-1].float().clamp(min=1)
    return (1 - (source - j.float()).abs()).clamp(min=0).to(dtype)


def _resize(x: Tensor, size: tuple[int, int], matrix: Callable[..., Tensor]) -> Tensor:
    """Applies the (n_out, n_in) `matrix` of each axis. The result is channels-last."""
    batch, channels, height, width = x.shape
    rows, columns = matrix(height, size[0], x.dtype, x.device), matrix(width, size[1], x.dtype, x.device)
    x = _times_each(rows, to_channels_last(x).permute(0, 2, 3, 1).reshape(batch, height, -1))
    x = _times_each(columns, x.reshape(-1, width, channels))
    return x.reshape(batch, size[0], size[1], channels).contiguous().permute(0, 3, 1, 2)


def _times_each(matrix: Tensor, stack: Tensor) -> Tensor:
    """(N, n_out, M) from an (N, n_in, M) stack.

    On CUDA, torch hands a batched product with an inner size of 1 to Triton, which needs a C compiler. A trace must
    suit every size, so it gets one large product between two transposes.
    """
    if not is_being_traced():
        return _TimesEach.apply(matrix, stack)
    count, n_in, columns = stack.shape
    return (matrix @ stack.transpose(0, 1).reshape(n_in, -1)).view(-1, count, columns).transpose(0, 1)


class _TimesEach(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, stack: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix * stack if matrix.shape[1] == 1 else torch.bmm(matrix.expand(len(stack), -1, -1), stack)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, _TimesEach.apply(ctx.matrix.T.to(grad.dtype), grad)
