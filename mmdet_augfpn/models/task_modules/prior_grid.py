"""Recovers the grid from the priors that stock heads pass: flattened, perhaps filtered, and without strides."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import centres_and_sizes

SIZE_TOLERANCE, CELL_TOLERANCE = 0.1, 0.05  # in pixels, and in cells
OTHER_PRIORS = "The head's priors are not those of the assigner's prior_generator, in train_cfg. Give both one config."


class PriorGrid:
    """Finds a prior by its level, anchor and cell. Its shape tells the first two, and its centre the last.

    Args:
        priors: (P, 4) boxes.
        anchor_sizes: (L, A, 2) widths and heights of the anchors of each level.
        origins: (L, 2): the x and y, in pixels, at which each level's first cell begins.
        strides: (L, 2) pixels a cell.
    """

    def __init__(self, priors: Tensor, anchor_sizes: Tensor, origins: Tensor, strides: Tensor) -> None:
        num_levels, self._num_anchors, _ = anchor_sizes.shape
        level, anchor, cell = _place(priors, anchor_sizes, origins, strides)
        self._grid = self._grid_sizes(level, cell, num_levels)

        # A table with a slot for each anchor of each cell, level after level.
        slots_by_level = self._num_anchors * self._grid.prod(dim=1)
        self._first_slot = F.pad(slots_by_level.cumsum(0), (1, 0))
        self._prior_at = level.new_full((int(self._first_slot[-1]),), -1)
        slots = self._slot(level, anchor, cell[:, 1], cell[:, 0])
        self._prior_at[slots] = torch.arange(len(priors), device=priors.device)

    @property
    def featmap_sizes(self) -> list[tuple[int, int]]:
        return [(height, width) for width, height in self._grid.tolist()]

    def find(self, level: Tensor, anchor: Tensor, y: Tensor, x: Tensor) -> Tensor:
        """The index of the prior at each place; -1 where the head has filtered it out."""
        return self._prior_at[self._slot(level, anchor, y, x)]

    def _slot(self, level: Tensor, anchor: Tensor, y: Tensor, x: Tensor) -> Tensor:
        width = self._grid[level, 0]
        return self._first_slot[level] + (y * width + x) * self._num_anchors + anchor

    def _grid_sizes(self, level: Tensor, cell: Tensor, num_levels: int) -> Tensor:
        """(L, 2) columns and rows.

        Priors that fill a rectangle show where their grid ends. If they do not, some were dropped at the border. An
        object there must not be clamped onto the last cell that is left, so that grid is taken as two cells larger.
        """
        spanned = cell.new_ones(num_levels, 2).scatter_reduce_(0, level[:, None].expand(-1, 2), cell + 1, 'amax')
        is_filled = level.bincount(minlength=num_levels) == self._num_anchors * spanned.prod(dim=1)
        return torch.where(is_filled[:, None], spanned, spanned + 2)


def _place(priors: Tensor, anchor_sizes: Tensor, origins: Tensor, strides: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The level (P,), the anchor (P,) and the cell's x and y (P, 2) of each prior."""
    shapes, num_anchors = anchor_sizes.flatten(0, 1), anchor_sizes.shape[1]
    are_alike = (shapes[:, None] - shapes).abs().amax(dim=2) < SIZE_TOLERANCE
    if are_alike.triu(diagonal=1).any():
        raise ValueError('Two anchors of prior_generator have the same shape, so a prior does not tell its level.')

    centres, sizes = centres_and_sizes(priors)
    size_error, shape = torch.cdist(sizes, shapes.to(priors.device), p=1).min(dim=1)
    level, anchor = shape // num_anchors, shape % num_anchors
    position = (centres - origins.to(priors.device)[level]) / strides.to(priors.device)[level] - 0.5
    cell = position.round()
    is_off_grid = ((position - cell).abs() > CELL_TOLERANCE) | (cell < 0)
    if (size_error > SIZE_TOLERANCE).any() or is_off_grid.any():
        raise ValueError(OTHER_PRIORS)
    return level, anchor, cell.long()
