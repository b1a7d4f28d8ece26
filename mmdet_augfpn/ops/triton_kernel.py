"""RoIAlign over a pyramid in one launch, with Triton.

On a GPU, finding the taps with tensor ops takes the host longer than applying them takes the device. So this kernel
places its own samples. It reads half-precision rows as they are and sums in float32. Its backward pass uses atomic
adds, so it is not bit-for-bit repeatable.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor


class Regions(NamedTuple):
    """What to pool, for R RoIs, K levels of each, and L maps."""

    rois: Tensor
    """(R, 5) float32."""
    levels: Tensor
    """(R, K), with any strides."""
    layout: Tensor
    """(L, 3), from `pyramid_rows`."""
    scales: Tensor
    """(L,) cells per pixel."""
    num_images: int
    output_size: tuple[int, int]
    sampling_ratio: int
    aligned: bool


@triton.jit
def _samples(  # type: ignore[no-untyped-def]
    low, high, index, size, BINS: tl.constexpr, RATIO: tl.constexpr, ALIGNED: tl.constexpr
):  # fmt: skip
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
def _tap(position, size, share, ABOVE: tl.constexpr):  # type: ignore[no-untyped-def]
    """The cell below or above a sample, and its part of the sample's share. A sample off the map has none."""
    is_on_map = (position >= -1) & (position <= size)
    position = tl.minimum(tl.where(is_on_map & (position > 0), position, 0.0), size - 1.0)
    below = position.to(tl.int32)
    fraction = position - below
    weight = fraction if ABOVE else 1 - fraction
    return tl.minimum(below + ABOVE, size - 1), tl.where(is_on_map, weight * share, 0.0)


@triton.jit(do_not_specialize=['level_step', 'level_stride', 'num_images'])
def _kernel(  # type: ignore[no-untyped-def]
    rows, bins, rois, levels, layout, scales, level_step, level_stride, num_images,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, LEVELS: tl.constexpr, CHANNELS: tl.constexpr, MAPS: tl.constexpr,
    RATIO: tl.constexpr, ALIGNED: tl.constexpr, BLOCK: tl.constexpr, BACKWARD: tl.constexpr,
):  # fmt: skip
    """One program per bin: it gathers rows into the bin, or scatters the bin's gradient onto the rows."""
    n = tl.program_id(0)
    k, j = n % LEVELS, n // LEVELS % WIDTH
    i, r = n // (LEVELS * WIDTH) % HEIGHT, n // (LEVELS * WIDTH * HEIGHT)
    channel = tl.arange(0, BLOCK)
    is_channel = channel < CHANNELS
    own_bin = bins + n.to(tl.int64) * CHANNELS + channel

    roi = rois + 5 * r
    image, level = tl.load(roi).to(tl.int32), tl.load(levels + r * level_step + k * level_stride).to(tl.int32)
    exists = (image >= 0) & (image < num_images) & (level >= 0) & (level < MAPS)
    level = tl.where(exists, level, 0)
    scale, height, width = tl.load(scales + level), tl.load(layout + 3 * level + 1), tl.load(layout + 3 * level + 2)
    own_map = rows + (tl.load(layout + 3 * level) + image * height * width).to(tl.int64) * CHANNELS + channel
    x1, y1 = tl.load(roi + 1) * scale, tl.load(roi + 2) * scale
    x2, y2 = tl.load(roi + 3) * scale, tl.load(roi + 4) * scale
    y_first, y_spacing, y_visits, y_share = _samples(y1, y2, i, height, HEIGHT, RATIO, ALIGNED)
    x_first, x_spacing, x_visits, x_share = _samples(x1, x2, j, width, WIDTH, RATIO, ALIGNED)

    if BACKWARD:
        value = tl.load(own_bin, mask=is_channel, other=0).to(tl.float32)
    else:
        value = tl.zeros([BLOCK], dtype=tl.float32)
    for a in range(y_visits):
        for b in range(x_visits):
            for corner in tl.static_range(4):
                y, y_weight = _tap(y_first + a * y_spacing, height, y_share, corner // 2)
                x, x_weight = _tap(x_first + b * x_spacing, width, x_share, corner % 2)
                row, weight = own_map + (y * width + x).to(tl.int64) * CHANNELS, y_weight * x_weight
                counts = channel < tl.where(exists & (weight != 0), CHANNELS, 0)
                if BACKWARD:
                    tl.atomic_add(row, weight * value, mask=counts, sem='relaxed')
                else:
                    value += weight * tl.load(row, mask=counts, other=0).to(tl.float32)
    if not BACKWARD:
        tl.store(own_bin, tl.where(exists, value, float('nan')), mask=is_channel)


def _launch(rows: Tensor, bins: Tensor, regions: Regions, *, backward: bool) -> None:
    if not bins.numel():
        return
    with torch.cuda.device_of(rows):  # Triton launches on the current device, wherever the tensors are
        _kernel[(bins.shape[:4].numel(),)](
            rows, bins, regions.rois, regions.levels, regions.layout, regions.scales,
            *regions.levels.stride(), regions.num_images, *bins.shape[1:], len(regions.layout),
            max(regions.sampling_ratio, 0), regions.aligned,
            BLOCK=triton.next_power_of_2(rows.shape[1]), BACKWARD=backward, num_warps=WARPS,
        )  # fmt: skip


WARPS = 1


class _RoIAlign(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, regions: Regions) -> Tensor:
        ctx.regions, ctx.shape = regions, rows.shape
        count, levels = regions.levels.shape
        bins = rows.new_empty(count, *regions.output_size, levels, rows.shape[1])
        _launch(rows, bins, regions, backward=False)
        return bins

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        grad_rows = grad.new_zeros(ctx.shape, dtype=torch.float32)
        _launch(grad_rows, grad.contiguous(), ctx.regions, backward=True)
        return grad_rows.to(grad.dtype), None


def pool_rows(rows: Tensor, regions: Regions) -> Tensor:
    """(N, C) rows to (R, y, x, K, C) bins. An RoI whose image or level does not exist gives NaN."""
    return _RoIAlign.apply(rows, regions)


def runs_on(device: torch.device) -> bool:
    """Pools one pixel, forward and backward. Raises where Triton cannot build or launch the kernel."""
    is_compiled = isinstance(_kernel, triton.JITFunction)  # and not run in Python, as under TRITON_INTERPRET
    if (
        not is_compiled
        or int(triton.__version__.split('.')[0]) < 3
        or torch.cuda.get_device_capability(device) < (8, 0)
    ):
        return False
    rows, bins = torch.ones(1, 16, device=device), torch.zeros(1, 1, 1, 1, 16, device=device)
    levels, layout = (torch.tensor(values, device=device).int() for values in ([[0]], [[0, 1, 1]]))
    regions = Regions(rows.new_tensor([[0, 0, 0, 1, 1]]), levels, layout, rows.new_ones(1), 1, (1, 1), 0, True)
    for backward in (False, True):
        _launch(rows, bins, regions, backward=backward)
    return bool((rows == 2).all())
