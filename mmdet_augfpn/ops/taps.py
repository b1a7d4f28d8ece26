"""Finds RoIAlign's taps with tensor operations, on any device."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from .bags import Taps
from .constants import constant
from .rows import pyramid_layout


class Regions(NamedTuple):
    """What to pool. These are the arguments of `pyramid_roi_align`."""

    rois: Tensor
    levels: Tensor | None
    output_size: tuple[int, int]
    strides: Sequence[float]
    sampling_ratio: int
    aligned: bool

    def scales(self, dtype: torch.dtype) -> Tensor:
        """(L,) cells per pixel."""
        return constant(tuple(1 / stride for stride in self.strides), dtype, self.rois.device)


def taps_of(regions: Regions, maps: Sequence[Tensor]) -> Taps:
    """It reads only the sizes of the `maps`."""
    rois, levels, output_size, _, sampling_ratio, aligned = regions
    dtype = torch.promote_types(maps[0].dtype, torch.float32)
    layout, scale = pyramid_layout(maps), regions.scales(dtype)  # (L, 3) and (L,)
    layout, scale = (layout[None], scale[None]) if levels is None else (layout[levels], scale[levels])
    first_row, height, width = layout.unbind(-1)  # each (R, K), or (1, K)

    offset = constant(-0.5 if aligned else 0.0, dtype, rois.device)
    boxes = offset.addcmul(rois.detach()[:, None, 1:].to(dtype), scale[..., None])
    start, extent = boxes[..., :2], boxes[..., 2:] - boxes[..., :2]
    if not aligned:
        extent = extent.clamp(min=1)
    if sampling_ratio > 0:
        y, y_weight, x, x_weight = _fixed_taps(start, extent, layout[..., 1:].flip(-1), output_size, sampling_ratio)
    else:
        y, y_weight = _adaptive_taps(start[..., 1], extent[..., 1], height, output_size[0])
        x, x_weight = _adaptive_taps(start[..., 0], extent[..., 0], width, output_size[1])
    first_row = first_row.addcmul(_image_index(rois, len(maps[0])), height * width)
    return Taps(first_row[:, None, :, None].addcmul(y, width[:, None, :, None]), y_weight, x, x_weight)


def _image_index(rois: Tensor, num_images: int) -> Tensor:
    """(R, 1). Looking each index up checks it without a wait: on CUDA, a wrong one fails on the device."""
    images = constant(tuple(range(num_images)), torch.int32, rois.device)
    try:
        return images.index_select(0, rois[:, 0].int())[:, None]
    except IndexError:
        raise ValueError(f'An RoI has an image index outside the batch of {num_images}.') from None


def _fixed_taps(start: Tensor, extent: Tensor, size: Tensor, output_size: tuple[int, int], count: int) -> Taps:
    """Cells and weights along each axis, all (R, bins, K, taps), for `count` samples a bin.

    `start`, `extent` and the map's `size` are (R, K, 2): x and y, in cells.
    """
    height, width = output_size
    shares = _sample_places((width, height), count, start.dtype, start.device)
    start, extent, size = (part.permute(2, 0, 1)[:, :, None, :, None] for part in (start, extent, size))
    (x, y), (x_weight, y_weight) = _interpolate(
        start.addcmul(extent, shares), constant(1 / count, start.dtype, start.device), size
    )
    return Taps(y[:, :height], y_weight[:, :height], x[:, :width], x_weight[:, :width])


def _sample_places(bins_by_axis: tuple[int, int], count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """(2, 1, bins, 1, count) shares of an RoI's extent. The axis with fewer bins goes on past the RoI."""
    samples = range(max(bins_by_axis) * count)
    shares = tuple(tuple((sample + 0.5) / (bins * count) for sample in samples) for bins in bins_by_axis)
    return constant(shares, dtype, device).view(2, 1, -1, 1, count)


def _adaptive_taps(start: Tensor, extent: Tensor, size: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """The same along one axis, for one sample per cell that a bin covers. A bin's taps are a run of neighbours."""
    bin_size = extent[:, None, :, None] / bins
    bin_start = start[:, None, :, None] + torch.arange(bins, device=start.device)[:, None, None] * bin_size
    size = size[:, None, :, None]
    count = bin_size.ceil().nan_to_num(0, 0, 0).clamp(min=0)
    divisor = count.clamp(min=1)

    # Samples off the map add nothing. Skipping them bounds the taps by the map's size, however large the RoI.
    skipped = ((-1 - bin_start) * divisor / bin_size - 0.5).floor().nan_to_num(0, 0, 0).clamp(min=0)
    needed = torch.minimum(divisor, size + 5)  # a few more than fit between -1 and `size`
    longest = needed.max().long() if needed.numel() else 1
    most = cast(int, longest) if torch.jit.is_tracing() else int(longest)  # a trace would keep a number for all RoIs
    sample = skipped + torch.arange(most, device=start.device)
    cells, weights = _interpolate(bin_start + (sample + 0.5) * bin_size / divisor, (sample < count) / divisor, size)

    # The samples are at most a cell apart, so their taps overlap: merge them.
    first_cell, run = cells[..., :1], torch.arange(most + 2, device=start.device, dtype=torch.int32)
    slot = (cells - first_cell).clamp(0, most + 1).long()
    merged = weights.new_zeros(*weights.shape[:-1], run.shape[0]).scatter_add_(-1, slot, weights)
    return (first_cell + run).minimum(size - 1), merged


def _interpolate(position: Tensor, share: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """The cells below and above each sample, and their parts of its `share`. A sample off the map has none."""
    share = ((position >= -1) & (position <= size)) * share
    last = size - 1
    position = position.nan_to_num().clamp(min=0).minimum(last)
    below = position.int()
    share_above = (position - below) * share
    return torch.cat([below, (below + 1).minimum(last)], dim=-1), torch.cat([share - share_above, share_above], dim=-1)
