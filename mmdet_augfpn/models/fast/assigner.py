"""The stock assigner, without the loop over objects that makes the host wait for the device."""

import torch
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmdet.registry import TASK_UTILS
from torch import Tensor


@TASK_UTILS.register_module()
class FastMaxIoUAssigner(MaxIoUAssigner):
    """Gives the result of `MaxIoUAssigner`."""

    def assign_wrt_overlaps(self, overlaps: Tensor, gt_labels: Tensor) -> AssignResult:
        if not overlaps.numel():
            return super().assign_wrt_overlaps(overlaps, gt_labels)
        best, best_gt = overlaps.max(dim=0)
        low, high = self.neg_iou_thr if isinstance(self.neg_iou_thr, tuple) else (0, self.neg_iou_thr)
        assigned = torch.where(best >= self.pos_iou_thr, best_gt + 1, ((best >= low) & (best < high)).long() - 1)
        if self.match_low_quality:  # each object also claims its best priors, and the last claim stands
            top, top_prior = overlaps.max(dim=1, keepdim=True)
            claims = (
                overlaps == top if self.gt_max_assign_all else torch.arange(len(best), device=best.device) == top_prior
            )
            numbers = torch.arange(1, len(top) + 1, device=top.device, dtype=torch.int32)[:, None]
            claimant = (claims * (numbers * (top >= self.min_pos_iou))).amax(dim=0)
            assigned = torch.where(claimant > 0, claimant, assigned)
        labels = torch.where(assigned > 0, gt_labels[(assigned - 1).clamp(min=0)], -1)
        return AssignResult(len(overlaps), assigned, best, labels)
