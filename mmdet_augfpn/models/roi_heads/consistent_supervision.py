"""Consistent Supervision (Guo et al., AugFPN, CVPR 2020).

FPN adds up laterals whose features mean different things. In training, one auxiliary head has to solve the main
head's task, on the same RoIs, from each lateral alone. That draws their meanings together:

    L = L_main + lambda * sum over M2..M5 of (L_cls + L_loc)

The levels share the head, so they go through it as one batch. Its loss is then a mean over the levels; multiplied
by their number, it is the sum. `supervised_heads.py` and `detectors/` add these losses to each family of detectors.
"""

from collections.abc import Sequence

import torch
from mmdet.models.roi_heads import BBoxHead, FCNMaskHead
from mmdet.models.task_modules import SamplingResult
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from mmengine.utils import apply_to
from torch import Tensor

from .pooling import Pooler, pool_level_by_level

LAMBDA = 0.25


def auxiliary_box_losses(
    head: BBoxHead,
    pool: Pooler,
    laterals: Sequence[Tensor],
    samples: list[SamplingResult],
    train_cfg: ConfigDict,
    weight: float,
) -> dict[str, Tensor]:
    """`loss_aux_cls` and `loss_aux_bbox` for each image's sampled RoIs, with `weight` as lambda."""
    levels = len(laterals)
    rois = bbox2roi([sample.priors for sample in samples])
    predictions = head(pool_level_by_level(pool, laterals, rois))
    targets = _for_each_level((rois, *head.get_targets(samples, train_cfg)), levels)
    means = head.loss(*predictions, *targets)
    return {
        name.replace('loss', 'loss_aux', 1): weight * levels * mean
        for name, mean in means.items()
        if name.startswith('loss')  # and not the accuracy
    }


def auxiliary_mask_losses(
    head: FCNMaskHead,
    pool: Pooler,
    laterals: Sequence[Tensor],
    samples: list[SamplingResult],
    objects: list[InstanceData],
    train_cfg: ConfigDict,
    weight: float,
) -> dict[str, Tensor]:
    """`loss_aux_mask`: the same for Mask R-CNN's masks, on the positive RoIs."""
    levels = len(laterals)
    rois = bbox2roi([sample.pos_priors for sample in samples])
    logits = head(pool_level_by_level(pool, laterals, rois))
    if not len(rois):
        return dict(loss_aux_mask=logits.sum())
    labels = torch.cat([sample.pos_gt_labels for sample in samples])
    channels = torch.zeros_like(labels) if head.class_agnostic else labels
    targets = _for_each_level((head.get_targets(samples, objects, train_cfg), channels), levels)
    return dict(loss_aux_mask=weight * levels * head.loss_mask(logits, *targets))


def _for_each_level(targets: tuple, levels: int) -> tuple:
    return apply_to(targets, torch.is_tensor, lambda target: torch.cat([target] * levels))
