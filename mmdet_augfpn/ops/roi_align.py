"""RoIAlign over a whole feature pyramid, as one sparse linear map.

Lay every pixel of every level out as a row of C channels. An output bin is then a weighted sum of a few
rows, its *taps*, and the taps of a bin are the outer product of taps along y and taps along x.
This file finds the taps; `bags.py` (any device) and `triton_kernel.py` (CUDA) apply them.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from .bags import Taps, apply_taps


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
    if len(maps) != len(strides):
        raise ValueError(f'Got {len(maps)} feature maps for the {len(strides)} strides {list(strides)}.')
    if rois.ndim != 2 or rois.shape[1] != 5:
        raise ValueError(f'rois must be (R, 5) rows of image index, x1, y1, x2, y2, not {tuple(rois.shape)}.')
    if levels is None:
        levels = torch.arange(len(maps), device=rois.device).expand(len(rois), -1)
    dtype = torch.promote_types(maps[0].dtype, torch.float32)
    rows, layout = pyramid_rows(maps)
    first_row, height, width = layout[levels].unbind(-1)
    scale = torch.tensor([1 / s for s in strides], dtype=dtype).to(rois.device, non_blocking=True)[levels]

    boxes = rois.detach()[:, None, 1:].to(dtype) * scale[..., None] - 0.5 * aligned
    start, extent = boxes[..., :2], boxes[..., 2:] - boxes[..., :2]
    if not aligned:
        extent = extent.clamp(min=1)
    y, y_weight = _axis_taps(start[..., 1], extent[..., 1], height, output_size[0], sampling_ratio)
    x, x_weight = _axis_taps(start[..., 0], extent[..., 0], width, output_size[1], sampling_ratio)
    first_row = first_row + rois[:, :1].int() * height * width
    taps = Taps(first_row[:, None, :, None] + y * width[:, None, :, None], y_weight, x, x_weight)

    if triton:
        from .triton_kernel import apply_taps_triton

        pooled = apply_taps_triton(rows, taps)
    else:
        pooled = apply_taps(rows.to(dtype), taps, ragged=sampling_ratio <= 0).to(rows.dtype)
    return pooled.permute(0, 3, 4, 1, 2)


def pyramid_rows(maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """All pixels as (N, C) rows in the order level, image, y, x; and (L, 3): each level's first row, H and W."""
    rows = [m.permute(0, 2, 3, 1).reshape(-1, m.shape[1]) for m in maps]
    firsts = accumulate(map(len, rows), initial=0)
    layout = torch.tensor([(first, *m.shape[2:]) for first, m in zip(firsts, maps)], dtype=torch.int32)
    return torch.cat(rows), layout.to(rows[0].device, non_blocking=True)


def _axis_taps(start: Tensor, extent: Tensor, size: Tensor, bins: int, ratio: int) -> tuple[Tensor, Tensor]:
    """Cells and weights, both (R, bins, K, taps), of RoIs given along one axis as (R, K) tensors."""
    start, step, size = start[:, None, :, None], extent[:, None, :, None] / bins, size[:, None, :, None]
    if ratio > 0:
        count, most = torch.full_like(step, ratio), ratio
    else:
        count = step.ceil().nan_to_num(0, 0, 0).clamp(min=0)
        most = max(int(count.max()), 1) if count.numel() else 1
    sample = torch.arange(most, device=start.device)
    bin_start = start + torch.arange(bins, device=start.device)[:, None, None] * step
    position = bin_start + (sample + 0.5) * step / count.clamp(min=1)
    share = ((sample < count) & (position >= -1) & (position <= size)) / count.clamp(min=1)

    position = position.nan_to_num().clamp(min=0).minimum(size - 1)
    low = position.int()
    fraction = position - low
    cells = torch.cat([low, (low + 1).minimum(size - 1)], dim=-1)
    weights = torch.cat([(1 - fraction) * share, fraction * share], dim=-1)
    if ratio > 0:
        return cells, weights
    # Adaptive samples are at most a cell apart, so their taps overlap: merge them into one run of cells.
    run = torch.arange(most + 2, device=start.device, dtype=torch.int32)
    slot = (cells - low[..., :1]).clamp(0, most + 1).long()
    merged = weights.new_zeros(*weights.shape[:-1], len(run)).scatter_add_(-1, slot, weights)
    return (low[..., :1] + run).minimum(size - 1), merged
