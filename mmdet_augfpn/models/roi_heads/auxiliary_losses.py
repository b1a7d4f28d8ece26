"""The loss of Consistent Supervision, shared by all detector families.

    L_aux = lambda * sum over levels of (L_cls + L_loc)

One head serves all levels, so they go through it, and through its loss, as one batch. That loss is a
mean; multiplied by the number of levels it is the sum.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.task_modules import SamplingResult
from mmdet.structures.bbox import bbox2roi
from mmengine.utils import apply_to
from torch import Tensor

from .pooling import Pooler


def auxiliary_box_losses(
    head: Any, pool: Pooler, laterals: Sequence[Tensor], samples: list[SamplingResult], cfg: dict, weight: float
) -> dict[str, Tensor]:
    """`loss_aux_cls` and `loss_aux_bbox`, for RoIs that are already sampled."""
    rois = bbox2roi([sample.priors for sample in samples])
    features, levels = _pool_each_level(pool, laterals, rois)
    targets = rois, *head.get_targets(samples, cfg)
    targets = apply_to(targets, torch.is_tensor, lambda target: torch.cat([target] * levels))
    losses = head.loss(*head(features), *targets)
    return {f'loss_aux{name[4:]}': weight * levels * loss for name, loss in losses.items() if name.startswith('loss')}


def auxiliary_mask_losses(
    head: Any,
    pool: Pooler,
    laterals: Sequence[Tensor],
    samples: list[SamplingResult],
    objects: list,
    cfg: dict,
    weight: float,
) -> dict[str, Tensor]:
    """`loss_aux_mask`, for the positive RoIs."""
    features, levels = _pool_each_level(pool, laterals, bbox2roi([sample.pos_priors for sample in samples]))
    logits = head(features)
    if not len(logits):
        return dict(loss_aux_mask=logits.sum())
    targets = head.get_targets(samples, objects, cfg).repeat(levels, 1, 1)
    labels = torch.cat([sample.pos_gt_labels for sample in samples] * levels) * (not head.class_agnostic)
    return dict(loss_aux_mask=weight * levels * head.loss_mask(logits, targets, labels))


def _pool_each_level(pool: Pooler, laterals: Sequence[Tensor], rois: Tensor) -> tuple[Tensor, int]:
    """(L * R, C, h, w), level by level, and L."""
    count = min(len(laterals), len(pool.strides))
    levels = torch.arange(count, device=rois.device)[:, None].expand(count, len(rois)).reshape(-1, 1)
    return pool(laterals[:count], rois.repeat(count, 1), levels).squeeze(1).contiguous(), count
