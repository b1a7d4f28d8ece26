"""RoIAlign over a pyramid in one launch. It reads the maps where they lie, and sums in float32.

A program takes one row of bins of one RoI on one level, and walks along its samples from left to right. A sample lies
between two columns of cells, and neighbouring samples often share them. So the program keeps the two columns at hand,
each already summed along y, and visits the map only when the walk leaves them. The backward pass is the same walk with
writes for reads. Those are atomic adds, so it is not bit-for-bit repeatable.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..constants import constant, upload
from ..layout import to_channels_last
from ..taps import Regions

MOST_CHANNELS = 256
"""For one program."""
WARPS = 1


def pool_regions(regions: Regions, maps: Sequence[Tensor]) -> Tensor:
    """(R, y, x, K, C) bins. An RoI whose image or level does not exist gives NaN."""
    rois, levels, first = regions.rois, regions.levels, maps[0]
    if any(level.shape[:2] != first.shape[:2] or level.device != rois.device for level in maps):
        raise ValueError('The maps must have equally many images and channels, and be on the device of the RoIs.')
    if levels is None:
        levels = constant(tuple(range(len(maps))), torch.long, rois.device)
    levels = levels.to(rois.device).expand(len(rois), -1)
    regions = regions._replace(rois=rois.detach().float().contiguous())
    return _RoIAlign.apply(regions, levels, *(to_channels_last(level.to(first.dtype)) for level in maps))


class _RoIAlign(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, regions: Regions, levels: Tensor, *maps: Tensor) -> Tensor:
        ctx.regions, ctx.shapes = regions, [level.shape for level in maps]
        ctx.save_for_backward(levels, regions.rois)  # autograd notices if either is changed in place
        count, depth = levels.shape
        bins = maps[0].new_empty(count, *regions.output_size, depth, maps[0].shape[1])
        _launch(maps, bins, regions, levels, backward=False)
        return bins

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        sums = grad.new_zeros(sum(shape.numel() for shape in ctx.shapes), dtype=torch.float32)
        _launch(_as_maps(sums, ctx.shapes), grad.contiguous(), ctx.regions, ctx.saved_tensors[0], backward=True)
        return None, None, *_as_maps(sums.to(grad.dtype), ctx.shapes)


def _as_maps(values: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
    parts = values.split([shape.numel() for shape in shapes])
    return [part.view(b, h, w, c).permute(0, 3, 1, 2) for part, (b, c, h, w) in zip(parts, shapes)]


def _launch(maps: Sequence[Tensor], bins: Tensor, regions: Regions, levels: Tensor, *, backward: bool) -> None:
    if not bins.numel():
        return
    first, (count, height, width, depth, channels) = maps[0], bins.shape
    offsets = [(level.data_ptr() - first.data_ptr()) // first.element_size() for level in maps]
    layout = upload(torch.tensor([(offset, *level.shape[2:]) for offset, level in zip(offsets, maps)]), first.device)
    block = min(triton.next_power_of_2(channels), MOST_CHANNELS)
    with torch.cuda.device_of(first):  # Triton launches on the current device, wherever the tensors are
        _kernel[count * depth * height, triton.cdiv(channels, block)](
            first, layout, regions.scales(torch.float32), bins, regions.rois, levels, *levels.stride(),
            len(first), MAPS=len(maps), MAP_ALIGNMENT=math.gcd(16, *offsets),
            HEIGHT=height, WIDTH=width, DEPTH=depth, CHANNELS=channels,
            RATIO=max(regions.sampling_ratio, 0), ALIGNED=regions.aligned, BLOCK=block, BACKWARD=backward,
            num_warps=WARPS,
        )  # fmt: skip


@triton.jit(do_not_specialize=['roi_step', 'level_step', 'images'])
def _kernel(
    first_map, layout, scales, bins, rois, levels, roi_step, level_step,
    images, MAPS: tl.constexpr, MAP_ALIGNMENT: tl.constexpr,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr, CHANNELS: tl.constexpr,
    RATIO: tl.constexpr, ALIGNED: tl.constexpr, BLOCK: tl.constexpr, BACKWARD: tl.constexpr,
):  # fmt: skip
    """`layout` has a row for each map: its offset from the `first_map`, its height and its width."""
    program = tl.program_id(0)
    r, k, i = program // (HEIGHT * DEPTH), program // HEIGHT % DEPTH, program % HEIGHT
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    own_bins = bins + ((r * HEIGHT + i).to(tl.int64) * WIDTH * DEPTH + k) * CHANNELS + channel

    roi = rois + 5 * r
    image, level = tl.load(roi), tl.load(levels + r * roi_step + k * level_step).to(tl.int32)
    exists = (image > -1) & (image < images) & (level >= -MAPS) & (level < MAPS)
    image, level = tl.where(exists, image, 0).to(tl.int64), tl.where(exists, (level + MAPS) % MAPS, 0)
    offset, scale = tl.multiple_of(tl.load(layout + 3 * level), MAP_ALIGNMENT), tl.load(scales + level)
    height, width = tl.load(layout + 3 * level + 1).to(tl.int32), tl.load(layout + 3 * level + 2).to(tl.int32)
    own_map = first_map + offset + image * height * width * CHANNELS + channel
    line = width.to(tl.int64) * CHANNELS
    x1, y1 = tl.load(roi + 1) * scale, tl.load(roi + 2) * scale
    x2, y2 = tl.load(roi + 3) * scale, tl.load(roi + 4) * scale
    y_first, y_spacing, y_count, y_share = _samples(y1, y2, i, height, HEIGHT, RATIO, ALIGNED)

    is_channel, nothing = channel < CHANNELS, tl.zeros([BLOCK], tl.float32)
    x, left, right = -2, nothing, nothing  # the columns x and x + 1: their sums, or what is still to be added to them
    for j in range(WIDTH):
        own_bin = own_bins + j * DEPTH * CHANNELS
        value = tl.load(own_bin, mask=is_channel, other=0).to(tl.float32) * exists if BACKWARD else nothing
        x_first, x_spacing, x_count, x_share = _samples(x1, x2, j, width, WIDTH, RATIO, ALIGNED)
        for sample in range(x_count):
            new_x, left_weight, right_weight = _cells(x_first + sample * x_spacing, width, x_share)
            if new_x != x:
                is_next, jumps = new_x == x + 1, new_x != x + 1
                if BACKWARD:
                    _column(own_map + x * CHANNELS, is_channel & (x >= 0), left,
                            line, height, y_first, y_spacing, y_count, y_share, True)  # fmt: skip
                    _column(own_map + (x + 1) * CHANNELS, is_channel & (x >= 0) & (x + 1 < width) & jumps, right,
                            line, height, y_first, y_spacing, y_count, y_share, True)  # fmt: skip
                left, right = tl.where(is_next, right, 0.0), nothing
                x = new_x
                if not BACKWARD:
                    left = _column(own_map + x * CHANNELS, is_channel & jumps, left,
                                   line, height, y_first, y_spacing, y_count, y_share, False)  # fmt: skip
                    right = _column(own_map + (x + 1) * CHANNELS, is_channel & (x + 1 < width), right,
                                    line, height, y_first, y_spacing, y_count, y_share, False)  # fmt: skip
            if BACKWARD:
                left, right = left + left_weight * value, right + right_weight * value
            else:
                value += left_weight * left + right_weight * right
        if not BACKWARD:
            tl.store(own_bin, tl.where(exists, value, float('nan')), mask=is_channel)
    if BACKWARD:
        for side in tl.static_range(2):
            is_left_behind = (x >= 0) & (x + side < width)
            _column(own_map + (x + side) * CHANNELS, is_channel & is_left_behind, right if side else left,
                    line, height, y_first, y_spacing, y_count, y_share, True)  # fmt: skip


@triton.jit
def _column(top, mask, value, line, height, first, spacing, count, share, BACKWARD: tl.constexpr):
    """Adds a column of cells to `value`, or `value` to them, by the same walk along a bin's samples in y."""
    y, upper, lower = _cells(first, height, tl.where(count > 0, share, 0.0))
    for sample in range(1, count):
        new_y, upper_weight, lower_weight = _cells(first + sample * spacing, height, share)
        stays, is_next = new_y == y, new_y == y + 1
        value = _visit(top + y * line, mask, value, tl.where(stays, 0.0, upper), BACKWARD)
        value = _visit(top + (y + 1) * line, mask, value, tl.where(stays | is_next, 0.0, lower), BACKWARD)
        upper = tl.where(stays, upper, tl.where(is_next, lower, 0.0)) + upper_weight
        y, lower = new_y, tl.where(stays, lower, 0.0) + lower_weight
    value = _visit(top + y * line, mask, value, upper, BACKWARD)
    return _visit(top + (y + 1) * line, mask, value, lower, BACKWARD)


@triton.jit
def _visit(cell, mask, value, weight, BACKWARD: tl.constexpr):
    mask = tl.where(weight != 0, mask, False)
    if BACKWARD:
        tl.atomic_add(cell, weight * value, mask=mask, sem='relaxed')
    else:
        value += weight * tl.load(cell, mask=mask, other=0).to(tl.float32)
    return value


@triton.jit
def _samples(low, high, index, size, BINS: tl.constexpr, RATIO: tl.constexpr, ALIGNED: tl.constexpr):
    """Along one axis, in cells: a bin's first sample, their spacing, how many to visit, and the share of each."""
    extent = high - low
    if ALIGNED:
        low -= 0.5
    else:
        extent = tl.maximum(extent, 1.0)
    bin_size = tl.div_rn(extent, BINS * 1.0)
    if RATIO > 0:
        spacing = bin_size / RATIO
        return low + index * bin_size + 0.5 * spacing, spacing, RATIO, 1.0 / RATIO
    else:
        count = tl.where(bin_size > 0, tl.ceil(bin_size), 0.0)
        spacing = tl.div_rn(bin_size, tl.maximum(count, 1.0))
        first = low + index * bin_size + 0.5 * spacing
        # Samples off the map add nothing. Skipping them bounds the work by the map's size, however large the RoI.
        skipped = tl.where(first < -1, tl.floor((-1 - first) / spacing), 0.0)
        visits = tl.where(count > skipped, tl.minimum(count - skipped, 2.0 * size + 5), 0.0)
        return first + skipped * spacing, spacing, visits.to(tl.int32), 1.0 / tl.maximum(count, 1.0)


@triton.jit
def _cells(position, size, share):
    """The cell before a sample, and the parts of its `share` for that cell and the next. One off the map has none."""
    share = tl.where((position >= -1) & (position <= size), share, 0.0)
    position = tl.minimum(tl.where(position > 0, position, 0.0), size - 1.0)
    cell = position.to(tl.int32)
    share_of_next = (position - cell) * share
    return cell, share - share_of_next, share_of_next
