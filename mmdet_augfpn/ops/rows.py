"""A feature pyramid as one table, with a row of C channels for each pixel of each level."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from .constants import constant
from .layout import to_channels_last


def level_rows(level: Tensor) -> Tensor:
    """The pixels of a (B, C, H, W) map as (N, C) rows in the order image, y, x."""
    return to_channels_last(level).permute(0, 2, 3, 1).reshape(-1, level.shape[1])


def pyramid_rows(maps: Sequence[Tensor]) -> Tensor:
    """The rows of all levels, one level after the other."""
    return torch.cat([level_rows(level) for level in maps])


def pyramid_layout(maps: Sequence[Tensor]) -> Tensor:
    """(L, 3): each level's first row among the `pyramid_rows`, its height and its width."""
    firsts = accumulate((len(m) * m.shape[2] * m.shape[3] for m in maps), initial=0)
    layout = tuple((first, *m.shape[2:]) for first, m in zip(firsts, maps))
    if torch.jit.is_tracing():  # the sizes are tensors, which `constant` would fix at their present values
        zero = torch.zeros((), dtype=torch.long, device=maps[0].device)
        return torch.stack([zero + number for level in layout for number in level]).view(-1, 3).int()
    return constant(layout, torch.int32, maps[0].device)


def pyramid_patches(maps: Sequence[Tensor], cells: Tensor) -> Tensor:
    """What a zero-padded 3x3 convolution reads at some cells.

    Args:
        maps: L feature maps of shape (B, C, H_l, W_l).
        cells: (B, S) cells of each image, numbered through its levels in the order level, y, x.

    Returns:
        (B, S, 3, 3, C) patches.
    """
    batch, device = len(cells), cells.device
    firsts = tuple(accumulate((m.shape[2] * m.shape[3] for m in maps), initial=0))
    layout = constant(tuple((first, *m.shape[2:]) for first, m in zip(firsts, maps)), torch.long, device)
    level = torch.bucketize(cells, constant(firsts[1:], torch.long, device), right=True)
    first_cell, height, width = layout[level][..., None].unbind(2)  # each (B, S, 1)
    cell_in_level = cells[..., None] - first_cell

    offsets = constant((-1, 0, 1), torch.long, device)
    y, x = cell_in_level // width + offsets, cell_in_level % width + offsets  # each (B, S, 3)
    wrapped_y, wrapped_x = y % height, x % width  # any pixel will do for one outside the map
    is_inside = (wrapped_y == y)[..., :, None] & (wrapped_x == x)[..., None, :]
    image = constant(tuple(range(batch)), torch.long, device).view(batch, 1, 1)
    line = wrapped_y.addcmul(image, height).mul_(width).add_(first_cell, alpha=batch)
    row = line[..., :, None] + wrapped_x[..., None, :]  # (B, S, 3, 3)
    return pyramid_rows(maps).index_select(0, row.flatten()).view(*row.shape, -1) * is_inside[..., None]
