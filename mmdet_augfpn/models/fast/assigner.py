"""The stock assigner, in bounded memory, and without the loop over objects that makes the host wait."""

from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmdet.models.task_modules.assigners.max_iou_assigner import perm_repeat_bboxes
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import row_chunks


@TASK_UTILS.register_module()
class FastMaxIoUAssigner(MaxIoUAssigner):
    """Gives the result of `MaxIoUAssigner`. It takes the objects a few at a time, so it needs no `gpu_assign_thr`."""

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        allowed: Tensor | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        """As the stock method. Priors that the mask `allowed` leaves out are matched to no object."""
        priors, boxes, labels = pred_instances.priors, gt_instances.bboxes, gt_instances.labels
        if not len(priors) or not len(boxes):
            return self.assign_wrt_overlaps(self.iou_calculator(boxes, priors), labels)
        if self.perm_repeat_gt_cfg is not None:
            boxes = perm_repeat_bboxes(boxes, self.iou_calculator, self.perm_repeat_gt_cfg)
        ignored = self._in_crowds(priors, gt_instances_ignore)
        if allowed is not None:
            ignored |= ~allowed

        # For each prior. As in `gt_inds`, objects are numbered from 1.
        best_iou = torch.full_like(ignored, -1, dtype=boxes.dtype)
        best_object = claimant = torch.zeros_like(ignored, dtype=torch.long)
        for chunk in row_chunks(len(boxes), len(priors)):
            overlaps = self.iou_calculator(boxes[chunk], priors).masked_fill_(ignored, -1)
            iou, row = overlaps.max(dim=0)
            best_object = torch.where(iou > best_iou, row + (chunk.start + 1), best_object)
            best_iou = torch.maximum(iou, best_iou)
            if self.match_low_quality:
                claimant = torch.maximum(claimant, self._last_claimant(overlaps, chunk))

        low, high = self.neg_iou_thr if isinstance(self.neg_iou_thr, tuple) else (0, self.neg_iou_thr)
        gt_inds = torch.where((best_iou >= low) & (best_iou < high), 0, -1)
        gt_inds = torch.where(best_iou >= self.pos_iou_thr, best_object, gt_inds)
        gt_inds = torch.where(claimant > 0, claimant, gt_inds)
        assigned_labels = torch.where(gt_inds > 0, labels[(gt_inds - 1).clamp(min=0)], -1)
        return AssignResult(len(boxes), gt_inds, best_iou, assigned_labels)

    def _last_claimant(self, overlaps: Tensor, chunk: slice) -> Tensor:
        """Each object claims its best priors. For each prior, this is the last object to claim it, or 0."""
        top_iou, top_prior = overlaps.max(dim=1, keepdim=True)
        if self.gt_max_assign_all:
            claims = overlaps == top_iou
        else:
            claims = torch.arange(overlaps.shape[1], device=overlaps.device) == top_prior
        numbers = torch.arange(chunk.start + 1, chunk.stop + 1, device=overlaps.device, dtype=torch.int32)
        claiming_numbers = torch.where(top_iou >= self.min_pos_iou, numbers[:, None], 0)
        return (claims * claiming_numbers).amax(dim=0)

    def _in_crowds(self, priors: Tensor, crowds: InstanceData | None) -> Tensor:
        ignored = torch.zeros(len(priors), dtype=torch.bool, device=priors.device)
        if self.ignore_iof_thr > 0 and crowds is not None:
            for chunk in row_chunks(len(crowds), len(priors)):
                if self.ignore_wrt_candidates:
                    overlap = self.iou_calculator(priors, crowds.bboxes[chunk], mode='iof').amax(dim=1)
                else:
                    overlap = self.iou_calculator(crowds.bboxes[chunk], priors, mode='iof').amax(dim=0)
                ignored |= overlap > self.ignore_iof_thr
        return ignored
