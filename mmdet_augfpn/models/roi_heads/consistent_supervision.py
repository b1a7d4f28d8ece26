"""Consistent Supervision (Guo et al., AugFPN, CVPR 2020).

FPN adds up laterals whose features mean different things. In training, one auxiliary head has to solve the main
head's task, on the same RoIs, from each lateral alone. That draws their meanings together:

    L = L_main + lambda * sum over M2..M5 of (L_cls + L_loc)

The levels share the head, so they go through it as one batch. Its loss is then a mean over the levels; multiplied
by their number, it is the sum. `supervised_heads.py` and `detectors/` add these losses to each family of detectors.
"""

from collections.abc import Sequence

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
    levels = len(laterals)
    features = pool_level_by_level(pool, laterals, task.rois, taps)
    means = task.losses(head, head(features), repeats=levels)
    return {name.replace('loss', 'loss_aux', 1): weight * levels * mean for name, mean in means.items()}
