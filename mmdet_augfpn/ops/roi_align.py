"""RoIAlign over a whole feature pyramid, as one sparse linear map.

Lay every pixel of every level out as a row of C channels. An output bin is then a weighted sum of a few
rows, its *taps*, and the taps of a bin are the outer product of taps along y and taps along x.
This file finds the taps; `bags.py` (any device) and `triton_kernel.py` (CUDA) apply them.
"""

from collections.abc import Sequence
from math import prod
from typing import cast

import torch
from torch import Tensor

from .bags import TapMatrix, Taps
from .constants import constant
from .rows import pyramid_layout, pyramid_rows

Sizes = list[tuple[int, ...]]
"""B, H and W of each level."""


def pyramid_roi_align(
    maps: Sequence[Tensor],
    rois: Tensor,
    output_size: tuple[int, int],
    strides: Sequence[float],
    *,
    sampling_ratio: int = 2,
    aligned: bool = True,
    levels: Tensor | None = None,
    triton: bool = False,
) -> Tensor:
    """Pools RoIs from several levels, with the values and gradients of `torchvision.ops.roi_align`.

    Args:
        maps: L feature maps of shape (B, C, H_l, W_l); channels-last is fastest.
        rois: (R, 5) rows of image index, x1, y1, x2, y2 in pixels of the input image.
        output_size: Bins along y and x.
        strides: Input pixels per cell, for each map.
        sampling_ratio: Samples per bin along each axis; 0 takes one per cell covered.
        aligned: Whether a cell's value lies at its centre.
        levels: (R, K) indices of the maps that each RoI is pooled from. By default, all L.
        triton: Use the Triton kernel.

    Returns:
        (R, K, C, *output_size) in the maps' dtype, summed in at least float32. The memory order is
        (R, y, x, K, C), so `flatten(1, 2)` concatenates the levels, channels-last, without a copy.

    Example:
        >>> maps = [torch.rand(1, 8, 32, 32), torch.rand(1, 8, 16, 16)]
        >>> pyramid_roi_align(maps, torch.tensor([[0, 4.0, 4, 60, 90]]), (7, 7), [4, 8]).shape
        torch.Size([1, 2, 8, 7, 7])
    """
    taps = find_roi_taps(
        maps, rois, output_size, strides, sampling_ratio=sampling_ratio, aligned=aligned, levels=levels
    )
    return taps.pool(maps, triton=triton)


class RoITaps:
    """Where some RoIs read a pyramid. They pool any maps of that pyramid's sizes."""

    def __init__(self, matrix: TapMatrix, sizes: Sizes) -> None:
        self.matrix, self.sizes = matrix, sizes

    def pool(self, maps: Sequence[Tensor], *, triton: bool = False) -> Tensor:
        """(R, K, C, h, w), as from `pyramid_roi_align`."""
        if _sizes_of(maps) != self.sizes:
            raise ValueError(f'These taps are for maps of the sizes {self.sizes}, not {_sizes_of(maps)}.')
        if triton:
            from .triton_kernel import apply_taps_triton

            pooled = apply_taps_triton(pyramid_rows(maps), self.matrix.taps)
        else:
            pooled = self.matrix.pool(maps)
        return pooled.permute(0, 3, 4, 1, 2)


def find_roi_taps(
    maps: Sequence[Tensor],
    rois: Tensor,
    output_size: tuple[int, int],
    strides: Sequence[float],
    *,
    sampling_ratio: int = 2,
    aligned: bool = True,
    levels: Tensor | None = None,
) -> RoITaps:
    """The first half of `pyramid_roi_align`, with its arguments. It reads only the maps' sizes."""
    if len(maps) != len(strides):
        raise ValueError(f'Got {len(maps)} feature maps for the {len(strides)} strides {list(strides)}.')
    if rois.ndim != 2 or rois.shape[1] != 5:
        raise ValueError(f'rois must be (R, 5) rows of image index, x1, y1, x2, y2, not {tuple(rois.shape)}.')
    dtype = torch.promote_types(maps[0].dtype, torch.float32)
    layout = pyramid_layout(maps)  # (L, 3)
    scale = constant(tuple(1 / stride for stride in strides), dtype, rois.device)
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
    taps = Taps(first_row[:, None, :, None].addcmul(y, width[:, None, :, None]), y_weight, x, x_weight)

    sizes = _sizes_of(maps)
    return RoITaps(TapMatrix(taps, levels, [prod(size) for size in sizes], ragged=sampling_ratio <= 0), sizes)


def _sizes_of(maps: Sequence[Tensor]) -> Sizes:
    return [(level.shape[0], *level.shape[2:]) for level in maps]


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
