"""Applies RoIAlign's taps as a sparse matrix, whose bags are the bins. The backward pass applies its transpose."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from .rows import level_rows
from .sparse import Bags, count_up, transposed
from .tracing import is_being_traced

LARGE = 2**22
"""Values. By default glibc maps tensors not much larger than this anew each time, and each page of them faults."""
PIECE = 2**21
"""Values that are pooled at a time from a large pyramid, so that they are still in the cache when they are copied."""
STRIP = 64
"""The width, in cells, of the strips in which a large map is walked."""


class Taps(NamedTuple):
    """Bin (i, j) of RoI r on its level k is the sum over a and b of

    y_weight[r, i, k, a] * x_weight[r, j, k, b] * rows[y[r, i, k, a] + x[r, j, k, b]]
    """

    y: Tensor
    y_weight: Tensor
    x: Tensor
    x_weight: Tensor


class TapMatrix:
    """The taps multiplied out. It and its transpose are built when they are first needed, once for all pyramids.

    Args:
        levels: (R, K) maps that the taps read; None if the k-th is map k.
        ragged: Drop the taps of zero weight, which waits for the device.
    """

    def __init__(self, taps: Taps, levels: Tensor | None, rows_by_level: Sequence[int], ragged: bool) -> None:
        self.taps, self.levels, self.rows_by_level = taps, levels, rows_by_level
        self._multiply_out = _ragged_bags if ragged else _equal_bags
        count, height, depth, _ = taps.y.shape
        self.bins = torch.Size((count, height, taps.x.shape[1], depth))

    def pool(self, maps: Sequence[Tensor]) -> Tensor:
        """(R, y, x, K, C) bins in the maps' dtype, summed in that of the weights."""
        return _Product.apply(self, *map(level_rows, maps))

    @cached_property
    def bags(self) -> Bags:
        return self._multiply_out(self.taps)

    @cached_property
    def transposed(self) -> list[Bags]:
        return transposed(self.bags, sum(self.rows_by_level))

    def times(self, levels: Sequence[Tensor]) -> Tensor:
        """The forward pass, on the (N_l, C) rows of each level."""
        dtype, channels = levels[0].dtype, levels[0].shape[1]
        is_large = max(sum(self.rows_by_level), self.bins.numel()) * channels > LARGE
        if levels[0].device.type == 'cpu' and is_large and not is_being_traced():
            return self._times_in_pieces(levels)
        rows = torch.cat(list(levels)).to(self.taps.y_weight.dtype)
        return self.bags.times(rows).to(dtype).view(*self.bins, channels)

    def _times_in_pieces(self, levels: Sequence[Tensor]) -> Tensor:
        """The same with no large tensor but the result: the levels are not joined, and the bags are made as needed."""
        dtype, channels = levels[0].dtype, levels[0].shape[1]
        pooled = _large_empty((self.bins.numel(), channels), dtype)
        row_of_bin = torch.arange(len(pooled), device=pooled.device).view(self.bins)
        rois_in_a_piece = max(PIECE // (self.bins[1] * self.bins[2] * channels), 1)
        for level, (rows, first_row) in enumerate(zip(levels, accumulate(self.rows_by_level, initial=0))):
            rows = rows.to(self.taps.y_weight.dtype)
            rois, k = self._readers_of(level)
            y, *others = (part[rois, :, k, None] for part in self.taps)
            taps, places = Taps(y - first_row, *others), row_of_bin[rois, :, :, k]
            for first in range(0, len(rois), rois_in_a_piece):
                piece = slice(first, first + rois_in_a_piece)
                sums = self._multiply_out(Taps(*(part[piece] for part in taps))).times(rows).to(dtype)
                pooled.index_copy_(0, places[piece].flatten(), sums)
        return pooled.view(*self.bins, channels)

    def _readers_of(self, level: int) -> tuple[Tensor, Tensor]:
        """The r and k that read `level`, down one strip of the map after another: neighbours share cached rows."""
        count, height, width, depth = self.bins
        levels = count_up(depth, self.taps.y).expand(count, -1) if self.levels is None else self.levels
        rois, k = (levels % len(self.rows_by_level) == level).nonzero(as_tuple=True)
        middle_line, middle_column = self.taps.y[rois, height // 2, k, 0], self.taps.x[rois, width // 2, k, 0]
        order = (middle_column.long() // STRIP * sum(self.rows_by_level) + middle_line).argsort()
        return rois[order], k[order]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: TapMatrix, *levels: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix.times(levels).detach()  # autograd would refuse a change in place to a view that is made here

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        matrix = ctx.matrix
        sums = grad.to(matrix.taps.y_weight.dtype, memory_format=torch.contiguous_format).reshape(-1, grad.shape[-1])
        for factor in matrix.transposed:
            sums = factor.times(sums.contiguous())
        return None, *sums.to(grad.dtype).split(matrix.rows_by_level)


def _large_empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """NumPy, unlike torch, asks Linux for huge pages, of which 512 times fewer fault."""
    size, alignment = torch.Size(shape).numel() * dtype.itemsize, 64
    memory = np.empty(size + alignment, np.uint8)
    start = -memory.ctypes.data % alignment
    return torch.from_numpy(memory[start : start + size]).view(dtype).view(shape)


def _equal_bags(taps: Taps) -> Bags:
    """All products of a bin's y taps and x taps."""
    y, y_weight = (part[:, :, None, :, :, None] for part in (taps.y, taps.y_weight))
    x, x_weight = (part[:, None, :, :, None, :] for part in (taps.x, taps.x_weight))
    square = taps.y.shape[-1], taps.x.shape[-1]
    if y.device.type == 'cpu':  # it is slow to broadcast along short axes, so those are spelt out first
        y, y_weight, x, x_weight = (p.expand(*p.shape[:4], *square).contiguous() for p in (y, y_weight, x, x_weight))
    index = (y + x).flatten()
    return Bags(index, (y_weight * x_weight).flatten(), count_up(len(index) + 1, index, step=square[0] * square[1]))


def _ragged_bags(taps: Taps) -> Bags:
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
    return Bags(index, weight, F.pad((heights * widths).flatten().cumsum(0, dtype=torch.int32), (1, 0)))
