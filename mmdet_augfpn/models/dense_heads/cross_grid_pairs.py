"""The pairs of object and prior that the cross-grid head learns from, as one list for the whole batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ops import upload
from ..task_modules.cross_grid_assigner import Candidates


class Pairs(NamedTuple):
    """P pairs, sorted by level. Object `gt` activates `anchor` in cell (`y`, `x`) of `level`. Each tensor is (P,)."""

    gt: Tensor
    level: Tensor
    anchor: Tensor
    y: Tensor
    x: Tensor
    prior: Tensor
    """The index among an image's priors."""
    share: Tensor
    """The weight in a mean over the level's pairs. It is 0 for the padding."""
    lengths: list[int]
    """How many of the P each level has, padding included."""

    @classmethod
    def of(cls, candidates: Candidates) -> 'Pairs':
        """A GPU keeps what the rule turned down as padding, so that the host need not wait. A CPU is spared it."""
        matched = candidates.matched
        listed = matched if matched.is_cpu else torch.ones(matched.shape, dtype=torch.bool)
        place = upload(listed.nonzero(), matched.device).unbind(1)
        level, anchor, cell, gt = place
        shares = matched / matched.sum(dim=(1, 2, 3), keepdim=True).clamp(min=1)
        y, x = candidates.y[level, 0, cell, gt], candidates.x[level, 0, cell, gt]
        return cls(gt, level, anchor, y, x, candidates.prior[place], shares[place], listed.sum(dim=(1, 2, 3)).tolist())
