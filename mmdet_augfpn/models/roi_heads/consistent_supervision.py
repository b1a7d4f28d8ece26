"""Consistent Supervision (Guo et al., AugFPN, CVPR 2020).

FPN adds up laterals whose features mean different things. In training, one auxiliary head has to solve the main
head's task, on the same RoIs, from each lateral alone. That draws their meanings together:

    L = L_main + lambda * sum over M2..M5 of (L_cls + L_loc)

The levels share the head, so they go through it as one batch. Its loss is then a mean over the levels; multiplied
by their number, it is the sum. The form for small data gives each RoI one lateral at random: on average that is the
same loss, for a quarter of the work. `supervised_heads.py` and `detectors/` add it to each family of detectors.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...ops import RoITaps
from ..fast.box_task import BoxTask, StockBoxTask
from ..fast.mask_task import MaskTask
from ..layers.pooling import Pooler, pool_level_by_level

LAMBDA = 0.25

Task = BoxTask | StockBoxTask | MaskTask


def auxiliary_losses(
    head: nn.Module, pool: Pooler, laterals: Sequence[Tensor], task: Task, weight: float, taps: RoITaps | None = None
) -> dict[str, Tensor]:
    """`loss_aux_cls` and `loss_aux_bbox`, or `loss_aux_mask`, with `weight` as lambda."""
    features = pool_level_by_level(pool, laterals, task.rois, taps)
    means = task.losses(head, head(features), repeats=len(laterals))
    return _summed_over_levels(means, len(laterals), weight)


def sampled_auxiliary_losses(
    head: nn.Module, pool: Pooler, laterals: Sequence[Tensor], task: Task, weight: float
) -> dict[str, Tensor]:
    """The same, from one lateral for each RoI."""
    drawn = torch.randint(len(laterals), (len(task.rois),), device=task.rois.device)
    features = pool.from_own_levels(laterals, task.rois, drawn).contiguous()
    return _summed_over_levels(task.losses(head, head(features)), len(laterals), weight)


def _summed_over_levels(means: dict[str, Tensor], levels: int, weight: float) -> dict[str, Tensor]:
    return {name.replace('loss', 'loss_aux', 1): weight * levels * mean for name, mean in means.items()}
