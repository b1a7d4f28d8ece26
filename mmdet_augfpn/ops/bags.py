"""Applies RoIAlign's taps with `embedding_bag`: deterministic, on any device, with no compiler."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Taps(NamedTuple):
    """Bin (i, j) of RoI r on its level k is the sum over a and b of

    y_weight[r, i, k, a] * x_weight[r, j, k, b] * rows[y[r, i, k, a] + x[r, j, k, b]]
    """

    y: Tensor
    y_weight: Tensor
    x: Tensor
    x_weight: Tensor


def apply_taps(rows: Tensor, taps: Taps, *, ragged: bool) -> Tensor:
    """(N, C) rows to (R, y, x, K, C) bins. `ragged` drops taps of zero weight, and waits for the device."""
    count, height, levels, _ = taps.y.shape
    index, weight, sizes = _ragged_bags(taps) if ragged else _equal_bags(taps)
    return _SparseProduct.apply(rows, index, weight, sizes).view(count, height, taps.x.shape[1], levels, rows.shape[1])


def _equal_bags(taps: Taps) -> tuple[Tensor, Tensor, Tensor]:
    index = taps.y[:, :, None, :, :, None] + taps.x[:, None, :, :, None, :]
    weight = taps.y_weight[:, :, None, :, :, None] * taps.x_weight[:, None, :, :, None, :]
    return (index.flatten(), weight.flatten(), index.new_full((index.shape[:4].numel(),), index.shape[4:].numel()))


def _ragged_bags(taps: Taps) -> tuple[Tensor, Tensor, Tensor]:
    """The same outer product where the taps along each axis are a run of neighbouring cells."""
    device, span = taps.y.device, taps.x.shape[-1]
    lengths = [
        ((w != 0) * torch.arange(1, w.shape[-1] + 1, device=device)).amax(-1) for w in (taps.y_weight, taps.x_weight)
    ]
    heights, widths = torch.broadcast_tensors(lengths[0][:, :, None], lengths[1][:, None])
    # A line is one y tap of one bin, and has all of that bin's x taps.
    r, i, j, k, a = (torch.arange(taps.y.shape[-1], device=device) < heights[..., None]).nonzero(as_tuple=True)
    x_start = span * torch.arange(lengths[1].numel(), device=device).view_as(lengths[1])[r, j, k]
    line_width = widths[r, i, j, k]
    line = torch.repeat_interleave(line_width.int())
    x_tap = (x_start - line_width.cumsum(0) + line_width).int().index_select(0, line)
    x_tap += torch.arange(len(line), device=device, dtype=torch.int32)
    index = taps.y[r, i, k, a].index_select(0, line) + taps.x.flatten().index_select(0, x_tap)
    weight = taps.y_weight[r, i, k, a].index_select(0, line) * taps.x_weight.flatten().index_select(0, x_tap)
    return index, weight, (heights * widths).flatten().int()


def _bag_sums(rows: Tensor, index: Tensor, weight: Tensor, sizes: Tensor) -> Tensor:
    if not len(index):
        return rows.new_zeros(len(sizes), rows.shape[1])
    starts = sizes.cumsum(0, dtype=torch.int32) - sizes
    return F.embedding_bag(index, rows.detach(), starts, mode='sum', per_sample_weights=weight)


class _SparseProduct(torch.autograd.Function):
    """Sums weighted rows into bags. The backward pass is the same sum over the taps sorted by row."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, weight: Tensor, sizes: Tensor) -> Tensor:
        ctx.save_for_backward(index, weight, sizes)
        ctx.num_rows = len(rows)
        return _bag_sums(rows, index, weight, sizes)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        index, weight, sizes = ctx.saved_tensors
        bag = torch.repeat_interleave(sizes, output_size=len(index))
        index, order = index.sort(stable=True)
        all_rows = torch.arange(ctx.num_rows + 1, device=index.device, dtype=torch.int32)
        uses = torch.searchsorted(index, all_rows, out_int32=True).diff()
        bag, weight = bag.index_select(0, order), weight.index_select(0, order)
        return _bag_sums(grad.contiguous(), bag, weight, uses), None, None, None
