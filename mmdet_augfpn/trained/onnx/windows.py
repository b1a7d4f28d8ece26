"""RoI pooling in the form that ONNX Runtime runs fastest on a CPU.

Its RoiAlign works on floats, one channel at a time, and takes longer than all the int8 layers together. Here a
*window* is the cells that one RoI reads on one level, and its bins are

    down @ window @ across.T

with a small matrix of weights for each axis. Windows of like size go through that together, in a Scan, so that they
stay in the cache. The maps stay channels-last, as the int8 kernels have them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...models.fast import FastRoIExtractor
from ...models.layers.pooling import Pooler, levels_by_size
from ...models.roi_heads import SoftRoIExtractor, TwoViewRoIExtractor
from ...models.roi_heads.soft_roi_selection import BASELINE_FUSIONS
from ...ops.rows import pyramid_layout, pyramid_rows
from .scans import PLACEHOLDER

GROUP = 8  # windows in one step of the Scan


def pool_in_windows(model: nn.Module) -> None:
    """Changes `model` in place, for tracing. The graph then needs `fill_in_scans`."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) in (FastRoIExtractor, SoftRoIExtractor, TwoViewRoIExtractor) and child.pool:
                parent.add_module(name, _WindowExtractor(child))


class _WindowExtractor(nn.Module):
    """Its transposes cancel those of the int8 convolutions."""

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.extractor, self.num_inputs = extractor, extractor.num_inputs

    def forward(self, maps: Sequence[Tensor], rois: Tensor) -> Tensor:
        extractor, levels = self.extractor, levels_by_size(self.extractor, rois, len(maps))
        if isinstance(extractor, TwoViewRoIExtractor):
            views = extractor.views(rois)
            return extractor.fuse(
                *(_as_maps(pooled(extractor.pool, maps, v.regions, v.levels[:, None])) for v in views)
            )
        if not isinstance(extractor, SoftRoIExtractor):
            return _as_maps(pooled(extractor.pool, maps, rois, levels[:, None]))
        bins = pooled(extractor.pool, maps, rois, torch.arange(len(maps)).expand(rois.shape[0], -1))
        if extractor.mode in BASELINE_FUSIONS:
            return BASELINE_FUSIONS[extractor.mode](bins, 3).permute(0, 3, 1, 2)
        gates = extractor.fusion.gates_of_concatenated(_as_maps(bins))
        gates = (gates + extractor.gate_shift(levels)).permute(0, 2, 3, 1)
        return _as_maps(gates.unsqueeze(3) @ bins)


def _as_maps(bins: Tensor) -> Tensor:
    """(R, K * C, h, w) from (R, h, w, K, C). An exported `flatten` fails where R is 0."""
    _, height, width, levels, channels = bins.shape
    return bins.reshape(-1, height, width, levels * channels).permute(0, 3, 1, 2)


class _Axis(NamedTuple):
    """One axis of N windows. Each has room for S cells, and uses the first `length`."""

    cells: Tensor
    """(N, S): what each cell adds to the number of a row."""
    weights: Tensor
    """(N, bins, S)."""
    length: Tensor
    """(N,)."""


def pooled(pool: Pooler, maps: Sequence[Tensor], rois: Tensor, levels: Tensor) -> Tensor:
    """(R, h, w, K, C), from the (R, K) `levels` of each RoI."""
    count, (height, width) = rois.shape[0], pool.output_size
    to_whole_groups = (0, 0, 0, GROUP - count % GROUP)  # and to one at least: a Scan cannot take no steps
    rois, levels = F.pad(rois, to_whole_groups), F.pad(levels, to_whole_groups)
    y, y_weight, x, x_weight = pool.find_taps(maps, rois, levels).matrix.taps
    line_length = pyramid_layout(maps)[:, 2][levels].view(-1, 1, 1)
    down, across = _axis(y, y_weight, line_length), _axis(x, x_weight, 1)

    order = (down.length * (across.length.max() + 1) + across.length).argsort()
    groups = order.view(-1, GROUP)
    sides = [axis.length[groups].amax(dim=1, keepdim=True) for axis in (down, across)]
    bins = _Windows.apply(
        pyramid_rows(maps),
        down.cells[groups].unsqueeze(3),
        across.cells[groups].unsqueeze(2),
        down.weights[groups],
        across.weights[groups].unsqueeze(2),
        *sides,
    )
    place = order.argsort().view(levels.shape)[:count, None, None, :]
    return bins.view(-1, maps[0].shape[1])[place * (height * width) + torch.arange(height * width).view(height, -1, 1)]


def _axis(cells: Tensor, weights: Tensor, step: Tensor | int) -> _Axis:
    """From (R, bins, K, T) taps, whose neighbours lie `step` apart.

    A small RoI's taps share cells, and its window is all cells between them. A large RoI's is the taps alone.
    """
    cells, weights = (taps.transpose(1, 2).flatten(0, 1) for taps in (cells.long(), weights))  # (N, bins, T)
    room = cells.shape[1] * cells.shape[2]
    between = (cells - cells.amin(dim=(1, 2), keepdim=True)) // step
    fits = between.amax(dim=(1, 2), keepdim=True) < room
    slots = torch.where(fits, between, torch.arange(room).view(cells.shape[1:]))
    return _Axis(
        cells=torch.zeros(cells.shape[0], room, dtype=torch.long).scatter(1, slots.flatten(1), cells.flatten(1)),
        weights=torch.zeros(cells.shape[0], cells.shape[1], room).scatter_add(2, slots, weights),
        length=slots.amax(dim=(1, 2)) + 1,
    )


class _Windows(torch.autograd.Function):
    """Stands for the Scan of `scans.py`, which the tracer cannot write. Only the shape of its result counts."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, y: Tensor, x: Tensor, down: Tensor, across: Tensor, *sides: Tensor) -> Tensor:
        return rows.new_zeros(*down.shape[:3], across.shape[3], rows.shape[1])

    @staticmethod
    def symbolic(g: Any, rows: Any, *scanned: Any) -> Any:
        return g.op(PLACEHOLDER, rows, *scanned).setType(rows.type().with_sizes([None] * 5))
