"""Crowd regions, which are neither object nor background."""

import torch
from torch import Tensor

from ...ops import padded_chunks
from ..padded import PaddedBoxes


def centred_in_crowds(points: Tensor, crowds: PaddedBoxes) -> Tensor:
    """(B, P): whether each of the (P, 2) x and y lies in any of an image's `crowds`."""
    x, y = points.T.contiguous()
    covered = x.new_zeros(len(crowds.counts), len(x), dtype=torch.bool)
    for images, rows in padded_chunks(crowds.counts, len(x), x.device):
        x1, y1, x2, y2 = crowds.boxes[images, rows, :, None].unbind(2)
        is_inside = (x >= x1) & (x <= x2) & (y >= y1) & (y <= y2)
        covered[images] |= (is_inside & crowds.valid[images, rows, None]).any(dim=1)
    return covered
