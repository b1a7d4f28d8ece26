"""YOLOv5's cross-grid rule: an object activates every anchor of about its shape, in the cells nearest its centre.

    anchors   those for which max(w/aw, aw/w, h/ah, ah/h) < 4, on every level
    cells     the one that holds the centre, and along each axis the neighbour on the nearer side

Below, there are N objects, L levels and A anchors a level. Objects lie along the last axis, which is fastest.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Matches(NamedTuple):
    """Equally long index tensors: object `gt` activates `anchor` in cell (`y`, `x`) of `level`."""

    gt: Tensor
    level: Tensor
    anchor: Tensor
    y: Tensor
    x: Tensor

    def take(self, rows: Tensor) -> 'Matches':
        return Matches(*(column.index_select(0, rows) for column in self))


def anchors_within_ratio(sizes: Tensor, anchor_sizes: Tensor, ratio_thr: float) -> Tensor:
    """(L, A, N): whether neither side of an anchor differs from the object's by `ratio_thr` times or more.

    `sizes` (N, 2) and `anchor_sizes` (L, A, 2) are widths and heights. An object without area fits no anchor.
    """
    w, h = sizes.T.contiguous()
    anchor_w, anchor_h = anchor_sizes[..., None].unbind(2)
    w_ratio, h_ratio = w / anchor_w, h / anchor_h
    low, high = torch.minimum(w_ratio, h_ratio), torch.maximum(w_ratio, h_ratio)
    return (low > 0) & (torch.maximum(high, 1 / low) < ratio_thr)


def anchor_of_best_iou(sizes: Tensor, anchor_sizes: Tensor) -> Tensor:
    """The same under YOLOv3's rule: only the one anchor, of all levels, whose shape overlaps the object's best."""
    w, h = sizes.T.contiguous()
    anchor_w, anchor_h = anchor_sizes[..., None].unbind(2)
    overlap = torch.minimum(w, anchor_w) * torch.minimum(h, anchor_h)
    iou = overlap / (w * h + anchor_w * anchor_h - overlap)
    anchor_numbers = torch.arange(anchor_w.numel(), device=sizes.device).view_as(anchor_w)
    return (anchor_numbers == iou.flatten(0, 1).argmax(0)) & (w > 0) & (h > 0)


def own_cell_and_step(centre: Tensor, last_cell: Tensor) -> tuple[Tensor, Tensor]:
    """Along one axis, and in units of cells: the cell that holds each centre, and the step to its neighbour.

    The step is -1 or 1, to the nearer side. It is 0 from the very middle of a cell, and where the grid ends.
    """
    own = centre.floor().clamp(min=0).minimum(last_cell)
    step = (centre - own - 0.5).sign()
    has_neighbour = torch.where(step < 0, centre > 1, centre < last_cell)
    return own, step * has_neighbour


def cross_grid_matches(fits: Tensor, centres: Tensor, last_cell: Tensor, num_cells: int) -> Matches:
    """All pairs of object and prior.

    Args:
        fits: (L, A, N), from one of the two anchor rules.
        centres: (L, 2, N): each object's x and y, in cells of each level.
        last_cell: (L, 2, 1): the last column and row of each level.
        num_cells: 1 is the own cell; 3 adds the neighbours along x and y; 4 adds the diagonal one between those.
    """
    level, anchor, gt = fits.nonzero(as_tuple=True)
    own, step = own_cell_and_step(centres, last_cell)
    level_and_gt = level * fits.shape[2] + gt
    x, y, dx, dy = (part.flatten().long().index_select(0, level_and_gt) for part in (*own.unbind(1), *step.unbind(1)))

    cells = [Matches(gt, level, anchor, y, x)]
    neighbours = [(y, x + dx, dx), (y + dy, x, dy), (y + dy, x + dx, dx * dy)]
    for neighbour_y, neighbour_x, exists in neighbours[: num_cells - 1]:
        cells.append(Matches(gt, level, anchor, neighbour_y, neighbour_x).take(exists.nonzero().squeeze(1)))
    return Matches(*map(torch.cat, zip(*cells)))
