"""Applies RoIAlign's taps with Triton: all levels in one launch, summed in float32.

It reads half-precision rows as they are and needs no sort, but its backward pass uses atomic adds, so it
is not bit-for-bit repeatable.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .bags import Taps


@triton.jit
def _kernel(  # type: ignore[no-untyped-def]
    rows, bins, y, y_weight, x, x_weight, y_taps, x_taps,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, LEVELS: tl.constexpr, CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr, BACKWARD: tl.constexpr,
):  # fmt: skip
    """One program per bin: it gathers rows into the bin, or scatters the bin's gradient onto the rows."""
    n = tl.program_id(0).to(tl.int64)
    k, j = n % LEVELS, n // LEVELS % WIDTH
    i, r = n // (LEVELS * WIDTH) % HEIGHT, n // (LEVELS * WIDTH * HEIGHT)
    y_first = ((r * HEIGHT + i) * LEVELS + k) * y_taps
    x_first = ((r * WIDTH + j) * LEVELS + k) * x_taps
    channel = tl.arange(0, BLOCK)
    used = channel < CHANNELS
    if BACKWARD:
        value = tl.load(bins + n * CHANNELS + channel, mask=used, other=0).to(tl.float32)
    else:
        value = tl.zeros([BLOCK], dtype=tl.float32)
    for a in range(y_taps):
        line, line_weight = tl.load(y + y_first + a).to(tl.int64), tl.load(y_weight + y_first + a)
        if line_weight != 0:
            for b in range(x_taps):
                weight = line_weight * tl.load(x_weight + x_first + b)
                row = rows + (line + tl.load(x + x_first + b)) * CHANNELS + channel
                if weight != 0:
                    if BACKWARD:
                        tl.atomic_add(row, weight * value, mask=used, sem='relaxed')
                    else:
                        value += weight * tl.load(row, mask=used, other=0).to(tl.float32)
    if not BACKWARD:
        tl.store(bins + n * CHANNELS + channel, value, mask=used)


def _launch(rows: Tensor, bins: Tensor, taps: Taps, *, backward: bool) -> None:
    if not bins.numel():
        return
    with torch.cuda.device_of(rows):  # Triton launches on the current device, wherever the tensors are
        _kernel[(bins.shape[:4].numel(),)](
            rows, bins, *(t.contiguous() for t in taps), taps.y.shape[-1], taps.x.shape[-1], *bins.shape[1:],
            BLOCK=triton.next_power_of_2(rows.shape[1]), BACKWARD=backward, num_warps=2,
        )  # fmt: skip


class _TritonProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, taps: Taps) -> Tensor:
        ctx.taps, ctx.shape = taps, rows.shape
        count, height, levels, _ = taps.y.shape
        bins = rows.new_empty(count, height, taps.x.shape[1], levels, rows.shape[1])
        _launch(rows, bins, taps, backward=False)
        return bins

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        grad_rows = grad.new_zeros(ctx.shape, dtype=torch.float32)
        _launch(grad_rows, grad.contiguous(), ctx.taps, backward=True)
        return grad_rows.to(grad.dtype), None


def apply_taps_triton(rows: Tensor, taps: Taps) -> Tensor:
    """(N, C) rows to (R, y, x, K, C) bins."""
    if rows.dtype == torch.float64:
        raise ValueError('triton=True sums in float32, so it cannot pool float64 maps.')
    if torch.are_deterministic_algorithms_enabled() and rows.requires_grad:
        raise ValueError('triton=True uses atomic adds, so it cannot honour randomness.deterministic=True.')
    return _TritonProduct.apply(rows, taps)
