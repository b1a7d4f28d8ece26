"""Pooling and upsampling as two small matrix products.

Unlike torch's own ops, these have a deterministic backward pass on CUDA, and export to ONNX at any size.
"""

import torch
from torch import Tensor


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
        source = (i * j[-1]).float() / i[-1].clamp(min=1).float()
        return (1 - (source - j.float()).abs()).clamp(min=0).to(x.dtype)

    return _separable(x, tents(x.shape[2], size[0]), tents(x.shape[3], size[1]))


def _separable(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Applies rows (H', H) and columns (W', W), working channels-last so that the products are few and large."""
    batch, channels, height, width = x.shape
    x = rows @ x.permute(0, 2, 3, 1).reshape(batch, height, width * channels)
    return (columns @ x.reshape(batch, rows.shape[0], width, channels)).permute(0, 3, 1, 2)
