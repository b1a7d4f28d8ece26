"""All-level pooling against one stock RoIAlign a level."""

from collections.abc import Callable
from functools import partial
from itertools import product

import mmcv.ops
import torch
import torchvision.ops
from torch import Tensor

from mmdet_augfpn.engine import device
from mmdet_augfpn.ops import pyramid_roi_align

from .timing import medians, table, versus

STRIDES = (4, 8, 16, 32)
CASES = [  # RoIs, channels, image size, bins, sampling ratio
    (1024, 256, (800, 1344), 7, 2),
    (256, 256, (800, 1344), 14, 2),
    (128, 256, (800, 1344), 7, 0),
    (256, 64, (256, 320), 7, 2),
]


def run(repeats: int, triton: bool) -> str:
    rows = []
    for (count, channels, (height, width), bins, ratio), backward in product(CASES, (False, True)):
        torch.manual_seed(0)
        maps = [
            torch.randn(2, channels, height // s, width // s, device=device(), requires_grad=backward) for s in STRIDES
        ]
        last = [m.detach().contiguous(memory_format=torch.channels_last).requires_grad_(backward) for m in maps]
        sizes = min(height, width) * 2 ** (-5 * torch.rand(count, 1) - torch.rand(count, 2))
        corners = torch.rand(count, 2) * (torch.tensor([width, height]) - sizes)
        rois = torch.cat([torch.randint(2, (count, 1)), corners, corners + sizes], dim=1).to(device())
        actions = dict(
            stock=_timed(partial(_stock, maps, rois, bins, ratio), maps),
            ours=_timed(partial(_ours, last, rois, bins, ratio, triton), last),
        )
        label = f'{count} RoIs, {channels} channels, {height}x{width}, {bins}x{bins}, sampling ratio {ratio}'
        rows.append(versus(f'{label}, {"forward and backward" if backward else "forward"}', medians(actions, repeats)))
    return table(
        ['Pooling from 4 levels', f'{"mmcv" if device() == "cuda" else "torchvision"}, ms', 'Ours, ms', 'Speed-up'],
        rows,
    )


def _stock(maps: list[Tensor], rois: Tensor, bins: int, ratio: int) -> list[Tensor]:
    if rois.is_cuda:
        return [mmcv.ops.roi_align(m, rois, bins, 1 / s, ratio, 'avg', True) for m, s in zip(maps, STRIDES)]
    return [torchvision.ops.roi_align(m, rois, bins, 1 / s, ratio, True) for m, s in zip(maps, STRIDES)]


def _ours(maps: list[Tensor], rois: Tensor, bins: int, ratio: int, triton: bool) -> list[Tensor]:
    return [pyramid_roi_align(maps, rois, (bins, bins), STRIDES, sampling_ratio=ratio, triton=triton)]


def _timed(pool: Callable, maps: list[Tensor]) -> Callable:
    """Each side gets its maps, and its gradients, in the memory layout that its model has."""
    if not maps[0].requires_grad:
        return pool
    grads = [torch.randn_like(output) for output in pool()]
    return lambda: torch.autograd.grad(pool(), maps, grads)
