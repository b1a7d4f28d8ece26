"""Pooling and upsampling as two small matrix products.

Unlike torch's own ops, these have a deterministic backward pass on CUDA, and export to ONNX at any size.
"""

from fractions import Fraction

import torch
from torch import Tensor

from .layout import to_channels_last


def scaled_size(size: int, ratio: float) -> int:
    """max(1, floor(size * ratio)), exactly. A tracer passes `size` as a tensor, and gets one."""
    fraction = Fraction(ratio).limit_denominator(10_000)
    cells = size * fraction.numerator // fraction.denominator
    if isinstance(cells, Tensor):
        return cells.float().clamp(min=1).long()  # ONNX's opset 11, which MMDeploy uses, cannot clamp integers
    return max(cells, 1)


def adaptive_avg_pool(x: Tensor, size: tuple[int, int]) -> Tensor:
    """`F.adaptive_avg_pool2d(x, size)` for x of shape (B, C, H, W)."""

    def windows(n_in: int, n_out: int) -> Tensor:
        i, j = torch.arange(n_out, device=x.device)[:, None], torch.arange(n_in, device=x.device)
        overlaps = (((j + 1) * n_out > i * n_in) & (j * n_out < (i + 1) * n_in)).float()
        return (overlaps / overlaps.sum(1, keepdim=True)).to(x.dtype)

    return _separable(x, windows(x.shape[2], size[0]), windows(x.shape[3], size[1]))


def bilinear_upsample(x: Tensor, size: tuple[int, int]) -> Tensor:
    """`F.interpolate(x, size, mode='bilinear', align_corners=True)`."""

    def tents(n_in: int, n_out: int) -> Tensor:
        i, j = torch.arange(n_out, device=x.device)[:, None], torch.arange(n_in, device=x.device)
        source = (i * j[-1]).float() / i[-1].float().clamp(min=1)
        return (1 - (source - j.float()).abs()).clamp(min=0).to(x.dtype)

    return _separable(x, tents(x.shape[2], size[0]), tents(x.shape[3], size[1]))


def _separable(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Applies rows (H', H) and columns (W', W), each as one large product.

    A batched product would do without the transposes. But on CUDA, torch hands one with an inner size of 1 to Triton,
    which needs a C compiler.
    """
    batch, channels, height, width = x.shape
    x = rows @ to_channels_last(x).permute(2, 0, 3, 1).reshape(height, -1)
    x = columns @ x.view(-1, batch, width, channels).transpose(0, 2).reshape(width, -1)
    return x.view(columns.shape[0], batch, rows.shape[0], channels).permute(1, 2, 0, 3).contiguous().permute(0, 3, 1, 2)
