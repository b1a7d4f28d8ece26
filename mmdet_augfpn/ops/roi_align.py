"""RoIAlign over a whole feature pyramid, as one sparse linear map.

Lay every pixel of every level out as a row of C channels. An output bin is then a weighted sum of a few
rows, its *taps*, and the taps of a bin are the outer product of taps along y and taps along x.
`taps.py` finds them and `bags.py` applies them, on any device. On a GPU, `kernels/roi_align.py` does both.
"""

import os
from collections.abc import Sequence
from functools import cached_property
from math import prod

import torch
from torch import Tensor

from .bags import TapMatrix
from .kernels import kernels_can_serve
from .taps import Regions, taps_of
from .tracing import is_being_traced


def pyramid_roi_align(
    maps: Sequence[Tensor],
    rois: Tensor,
    output_size: tuple[int, int],
    strides: Sequence[float],
    *,
    sampling_ratio: int = 2,
    aligned: bool = True,
    levels: Tensor | None = None,
    triton: bool | None = None,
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
        triton: Whether to use the Triton kernel. By default, as `AUGFPN_TRITON` says.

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
    """Where some RoIs read a pyramid. They pool any maps of its sizes, as long as the RoIs are not changed."""

    def __init__(self, regions: Regions, maps: Sequence[Tensor]) -> None:
        self.regions, self.maps = regions, maps

    @cached_property
    def matrix(self) -> TapMatrix:
        rows_by_level = [prod(size) for size in _sizes_of(self.maps)]
        is_ragged = self.regions.sampling_ratio <= 0
        return TapMatrix(taps_of(self.regions, self.maps), self.regions.levels, rows_by_level, is_ragged)

    def pool(self, maps: Sequence[Tensor], *, triton: bool | None = None) -> Tensor:
        """(R, K, C, h, w), as from `pyramid_roi_align`."""
        if maps is not self.maps and _sizes_of(maps) != _sizes_of(self.maps):
            raise ValueError(f'These taps are for maps of the sizes {_sizes_of(self.maps)}, not {_sizes_of(maps)}.')
        if _takes_the_kernel(maps, triton):
            from .kernels.roi_align import pool_regions

            pooled = pool_regions(self.regions, maps)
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
    return RoITaps(Regions(rois, levels, output_size, strides, sampling_ratio, aligned), maps)


def _sizes_of(maps: Sequence[Tensor]) -> list[tuple[int, ...]]:
    """B, H and W of each level."""
    return [(level.shape[0], *level.shape[2:]) for level in maps]


def _takes_the_kernel(maps: Sequence[Tensor], asked: bool | None) -> bool:
    if is_being_traced():
        return False
    if maps[0].dtype == torch.float64:
        obstacle = 'sums in float32, so it cannot pool float64 maps'
    elif torch.are_deterministic_algorithms_enabled() and any(level.requires_grad for level in maps):
        obstacle = 'uses atomic adds, so it cannot honour randomness.deterministic=True'
    elif not maps[0].is_cuda and os.environ.get('TRITON_INTERPRET') != '1':
        obstacle = 'needs a CUDA device; leave it unset'
    else:
        return kernels_can_serve(maps[0]) if asked is None else asked
    if asked:
        raise ValueError(f'triton=True {obstacle}.')
    return False
