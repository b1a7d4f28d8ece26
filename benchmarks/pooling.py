"""All-level pooling against one stock RoIAlign a level."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import mmcv.ops
import torch
import torchvision.ops
from torch import Tensor

from mmdet_augfpn.engine import device
from mmdet_augfpn.ops import pyramid_roi_align
from mmdet_augfpn.tables import markdown_table

from .timing import against_first, medians, number

STRIDES, IMAGES = (4, 8, 16, 32), 2


class Case(NamedTuple):
    rois: int
    channels: int
    height: int
    width: int
    bins: int
    ratio: int

    def __str__(self) -> str:
        sizes = f'{self.height}x{self.width}, {self.bins}x{self.bins}'
        return f'{self.rois} RoIs, {self.channels} channels, {sizes}, sampling ratio {self.ratio}'


CASES = [
    Case(1024, 256, 800, 1344, bins=7, ratio=2),
    Case(256, 256, 800, 1344, bins=14, ratio=2),
    Case(128, 256, 800, 1344, bins=7, ratio=0),
    Case(256, 64, 256, 320, bins=7, ratio=2),
]
MINIATURE = Case(8, 4, 64, 96, bins=7, ratio=2)


def run(cases: Sequence[Case], repeats: int, triton: bool, title: str) -> str:
    """In float32. Each side gets its maps, and its gradients, in the memory layout that its model has."""
    kernels = {'Ours': False, 'Ours, Triton': True} if triton else {'Ours': False}
    rows = []
    for case, backward in product(cases, (False, True)):
        maps, rois = inputs(case)
        channels_last = [level.contiguous(memory_format=torch.channels_last) for level in maps]
        actions = dict(stock=_action(partial(stock, case, rois), maps, backward))
        for name, use_triton in kernels.items():
            actions[name] = _action(partial(ours, case, rois, triton=use_triton), channels_last, backward)
        times = medians(actions, 5 * repeats if device() == 'cuda' else repeats)
        label = f'{case}, {"forward and backward" if backward else "forward"}'
        rows.append([label, number(times['stock']), *(cell for name in kernels for cell in against_first(times, name))])
    header = [title, f'{"mmcv" if device() == "cuda" else "torchvision"}, ms']
    return markdown_table([*header, *(cell for name in kernels for cell in (f'{name}, ms', 'Speed'))], rows)


def inputs(case: Case) -> tuple[list[Tensor], Tensor]:
    """Random maps, and RoIs whose sizes spread evenly over the five octaves below the image's."""
    torch.manual_seed(0)
    maps = [torch.randn(IMAGES, case.channels, case.height // s, case.width // s, device=device()) for s in STRIDES]
    sizes = min(case.height, case.width) * 2 ** (-5 * torch.rand(case.rois, 1) - torch.rand(case.rois, 2))
    corners = torch.rand(case.rois, 2) * (torch.tensor([case.width, case.height]) - sizes)
    return maps, torch.cat([torch.randint(IMAGES, (case.rois, 1)), corners, corners + sizes], dim=1).to(device())


def stock(case: Case, rois: Tensor, maps: list[Tensor]) -> list[Tensor]:
    if rois.is_cuda:
        return [mmcv.ops.roi_align(m, rois, case.bins, 1 / s, case.ratio, 'avg', True) for m, s in zip(maps, STRIDES)]
    return [torchvision.ops.roi_align(m, rois, case.bins, 1 / s, case.ratio, True) for m, s in zip(maps, STRIDES)]


def ours(case: Case, rois: Tensor, maps: list[Tensor], triton: bool) -> list[Tensor]:
    return [pyramid_roi_align(maps, rois, (case.bins, case.bins), STRIDES, sampling_ratio=case.ratio, triton=triton)]


def _action(pool: Callable, maps: list[Tensor], backward: bool) -> Callable:
    if not backward:
        return partial(pool, maps)
    leaves = [level.detach().requires_grad_() for level in maps]
    grads = [torch.randn_like(output) for output in pool(leaves)]
    return lambda: torch.autograd.grad(pool(leaves), leaves, grads)
