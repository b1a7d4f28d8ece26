"""Crowd regions, which are neither object nor background."""

import torch
from torch import Tensor

from ...ops import row_chunks


def in_crowds(points: Tensor, crowds: Tensor) -> Tensor:
    """(P,): whether each of the (P, 2) x and y lies in any of the (N, 4) boxes."""
    x, y = points.T.contiguous()
    covered = torch.zeros_like(x, dtype=torch.bool)
    for chunk in row_chunks(len(crowds), len(points)):
        x1, y1, x2, y2 = crowds[chunk].T[..., None]
        covered |= ((x >= x1) & (x <= x2) & (y >= y1) & (y <= y2)).any(dim=0)
    return covered
