"""The stock sampler, without the lookups that make the host wait for the device."""

from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, RandomSampler, SamplingResult
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import cat_boxes
from mmengine.structures import InstanceData
from torch import Tensor


@TASK_UTILS.register_module()
class FastRandomSampler(RandomSampler):
    """Draws from the distribution of `RandomSampler`, by taking the largest of random keys."""

    def draw(self, gt_inds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Samples along the last axis of `gt_inds`, where > 0 is positive and 0 is negative.

        Returns:
            Indices of shape (..., `num`), positives first, then negatives, then padding; and two masks of
            that shape, for the positives and for the negatives.
        """
        # Ranks are 0 for what cannot be drawn, from 1 to 2 for a negative, and from 4 to 8 for a chosen positive.
        keys = torch.empty(gt_inds.shape, device=gt_inds.device).uniform_(1, 2)
        count = gt_inds.shape[-1]
        positive_keys, positives = (keys * (gt_inds > 0)).topk(min(int(self.num * self.pos_fraction), count))
        ranks, index = keys.mul_(gt_inds == 0).scatter_add_(-1, positives, 4 * positive_keys).topk(min(self.num, count))
        positive = ranks > 3
        negative = (ranks > 0) ^ positive
        if self.neg_pos_ub >= 0:
            negative &= negative.cumsum(-1) <= self.neg_pos_ub * positive.sum(-1, keepdim=True).clamp(min=1).double()
        return index, positive, negative

    def sample(
        self, assign_result: AssignResult, pred_instances: InstanceData, gt_instances: InstanceData, **kwargs: Any
    ) -> SamplingResult:
        priors, added = pred_instances.priors, 0
        if self.add_gt_as_proposals and len(gt_instances.bboxes):
            priors, added = cat_boxes([gt_instances.bboxes, priors]), len(gt_instances.bboxes)
            assign_result.add_gt_(gt_instances.labels)
        index, positive, negative = self.draw(assign_result.gt_inds)
        positives, total = torch.stack([positive.sum(), (positive | negative).sum()]).tolist()  # the only wait
        is_gt = (torch.arange(len(priors), device=index.device) < added).to(torch.uint8)
        # Sorted, because Cascade R-CNN expects the ground truth first.
        chosen = index[:positives].sort().values, index[positives:total].sort().values
        return SamplingResult(*chosen, priors, gt_instances.bboxes, assign_result, is_gt)
