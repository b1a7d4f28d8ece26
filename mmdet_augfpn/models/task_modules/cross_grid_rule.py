"""YOLOv5's cross-grid rule: an object activates every anchor of about its shape, in the cells nearest its centre.

    anchors   those for which max(w/aw, aw/w, h/ah, ah/h) < 4, on every level
    cells     the one that holds the centre, and along each axis the neighbour on the nearer side

Below, there are N objects, L levels, A anchors a level and K cells an object. Objects lie along the last axis, which
is fastest. Every shape is fixed: a pair that does not match is masked, not dropped.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ops import constant

_MOVES_ALONG_X, _MOVES_ALONG_Y = (0, 1, 0, 1), (0, 0, 1, 1)
"""Of the own cell, its two neighbours and the diagonal one."""


class Cells(NamedTuple):
    """The column and row, both (L, K, N), of each object's K cells. One that does not `exist` repeats another."""

    x: Tensor
    y: Tensor
    exists: Tensor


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


def nearest_cells(centres: Tensor, last_cell: Tensor, num_cells: int) -> Cells:
    """The K = `num_cells` cells of each object on each level.

    Args:
        centres: (L, 2, N): each object's x and y, in cells of each level.
        last_cell: (L, 2, 1), or (L, 2, N): the last column and row of each level.
        num_cells: 1 is the own cell; 3 adds the neighbours along x and y; 4 adds the diagonal one between those.
    """
    own, step = own_cell_and_step(centres, last_cell)
    along_x_and_y = _MOVES_ALONG_X[:num_cells], _MOVES_ALONG_Y[:num_cells]
    moves = constant(along_x_and_y, centres.dtype, centres.device)[:, :, None]
    steps = moves * step[:, :, None]  # (L, 2, K, N)
    x, y = (own[:, :, None] + steps).long().unbind(1)
    could_move_x, could_move_y = (steps.abs() == moves).unbind(1)
    return Cells(x, y, could_move_x & could_move_y)
