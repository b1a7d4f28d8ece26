"""The stock assigner for a whole batch, in bounded memory and without a wait for the device."""

from typing import Any, NamedTuple

import torch
from mmdet.models.task_modules import AssignResult, BboxOverlaps2D, MaxIoUAssigner
from mmdet.models.task_modules.assigners.max_iou_assigner import perm_repeat_bboxes
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import box_iou, constant, coordinates_first, padded_chunks
from ..padded import PaddedBatch, PaddedBoxes, padded_crowds
from ..task_modules.anchor_grid import AnchorGrid


class _Best(NamedTuple):
    """For each of (B, N) priors."""

    iou: Tensor
    """The best IoU with an object, or -1 for a prior that takes no part."""
    object: Tensor
    """That object, from 0."""
    claimant: Tensor | None
    """With `match_low_quality`: the last object whose best prior this is, from 1; or 0."""


@TASK_UTILS.register_module()
class FastMaxIoUAssigner(MaxIoUAssigner):
    """Gives the result of `MaxIoUAssigner`. It takes the objects a few at a time, so it needs no `gpu_assign_thr`."""

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        """The stock method: a batch of one image."""
        priors, labels = get_box_tensor(pred_instances.priors), gt_instances.labels
        if not len(priors) or not len(labels):
            return self.assign_wrt_overlaps(self.iou_calculator(gt_instances.bboxes, priors), labels)
        objects = PaddedBoxes.of([gt_instances], priors.device)
        crowds = padded_crowds([gt_instances_ignore], priors.device)
        (gt_inds,), (best_iou,) = self.assign_padded(priors[None], objects, crowds)
        assigned_labels = torch.where(gt_inds > 0, labels[(gt_inds - 1).clamp(min=0)], -1)
        return AssignResult(len(labels), gt_inds, best_iou, assigned_labels)

    def assign_grid(self, grid: AnchorGrid, batch: PaddedBatch, allowed: Tensor) -> Tensor:
        """The (B, N) `gt_inds` of a head's anchors."""
        return self.assign_padded(grid.anchors[None], batch.objects, batch.crowds, allowed)[0]

    def assign_padded(
        self, priors: Tensor, objects: PaddedBoxes, crowds: PaddedBoxes | None = None, allowed: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Assigns (B, N, 4) priors, or (1, N, 4) that all images share. Only the (B, N) `allowed` take part.

        Returns:
            (B, N) `gt_inds`, where objects count from 1, 0 is background and -1 is neither; and the (B, N) best IoUs.
        """
        usable = allowed
        if crowds is not None and self.ignore_iof_thr > 0:
            outside_crowds = ~self._in_crowds(priors, crowds)
            usable = outside_crowds if allowed is None else allowed & outside_crowds
        best_iou, best_object, claimant = self._best_objects(priors, objects, usable)

        low, high = self.neg_iou_thr if isinstance(self.neg_iou_thr, tuple) else (0, self.neg_iou_thr)
        background, neither = constant((0, -1), torch.long, priors.device)
        gt_inds = torch.where((best_iou >= low) & (best_iou < high), background, neither)
        gt_inds = torch.where(best_iou >= self.pos_iou_thr, best_object + 1, gt_inds)
        if claimant is not None:
            gt_inds = torch.where(claimant > 0, claimant, gt_inds)
        if not all(objects.counts):  # there everything is background, even in a crowd
            gt_inds = gt_inds * objects.valid[:, :1]
        return (gt_inds if allowed is None else torch.where(allowed, gt_inds, neither)), best_iou

    def _best_objects(self, priors: Tensor, objects: PaddedBoxes, usable: Tensor | None) -> _Best:
        boxes, shape = self._without_repeats(objects.boxes), (len(objects.counts), priors.shape[1])
        priors = coordinates_first(priors).movedim(0, -1)  # once, and not for each chunk

        def best_of(images: slice, rows: slice) -> _Best:
            overlaps = self._overlaps(boxes[images, rows], priors if len(priors) == 1 else priors[images])
            if usable is not None:
                overlaps.masked_fill_(~usable[images, None], -1)
            if not self.match_low_quality:
                return _Best(*overlaps.max(dim=1), None)
            return _Best(*overlaps.max(dim=1), self._last_claimant(overlaps, objects.valid[images, rows], rows))

        chunks = padded_chunks(objects.counts, priors.shape[1], priors.device)
        if len(chunks) == 1 and all(objects.counts):
            return best_of(*chunks[0])
        best_iou, best_object = boxes.new_full(shape, -1), boxes.new_zeros(shape, dtype=torch.long)
        last_claimant = torch.zeros_like(best_object) if self.match_low_quality else None
        for images, rows in chunks:
            iou, row, claimant = best_of(images, rows)
            best_object[images] = torch.where(iou > best_iou[images], row + rows.start, best_object[images])
            best_iou[images].clamp_(min=iou)
            if last_claimant is not None:
                last_claimant[images].clamp_(min=claimant)
        return _Best(best_iou, best_object, last_claimant)

    def _last_claimant(self, overlaps: Tensor, valid: Tensor, rows: slice) -> Tensor:
        """Each object claims its best priors. For each prior, this is the last object to claim it, from 1; or 0."""
        top_iou = overlaps.amax(dim=2, keepdim=True)
        if self.gt_max_assign_all:
            claims = overlaps == top_iou
        else:
            claims = torch.arange(overlaps.shape[2], device=overlaps.device) == overlaps.argmax(dim=2, keepdim=True)
        numbers = torch.arange(rows.start + 1, rows.stop + 1, device=overlaps.device, dtype=torch.int32)
        claiming_numbers = numbers[:, None] * (valid[:, :, None] & (top_iou >= self.min_pos_iou))
        return (claims * claiming_numbers).amax(dim=1)

    def _in_crowds(self, priors: Tensor, crowds: PaddedBoxes) -> Tensor:
        """(B, N)."""
        inside = priors.new_zeros(len(crowds.counts), priors.shape[1], dtype=torch.bool)
        for images, rows in padded_chunks(crowds.counts, priors.shape[1], priors.device):
            regions, candidates = crowds.boxes[images, rows], priors if len(priors) == 1 else priors[images]
            if self.ignore_wrt_candidates:
                share = self._overlaps(candidates, regions, 'iof').amax(dim=2)
            else:
                share = self._overlaps(regions, candidates, 'iof').amax(dim=1)
            inside[images] |= share > self.ignore_iof_thr
        return inside

    def _overlaps(self, first: Tensor, second: Tensor, mode: str = 'iou') -> Tensor:
        """(B, M, N) for (B, M, 4) and (B, N, 4) boxes. Either B may be 1."""
        if type(self.iou_calculator) is BboxOverlaps2D and self.iou_calculator.dtype is None:
            return box_iou(first[:, :, None], second[:, None], over_first=mode == 'iof')
        images = max(len(first), len(second))
        pairs = zip(first.expand(images, -1, -1), second.expand(images, -1, -1))
        return torch.stack([self.iou_calculator(*pair, mode=mode) for pair in pairs])

    def _without_repeats(self, boxes: Tensor) -> Tensor:
        if self.perm_repeat_gt_cfg is None:
            return boxes
        return torch.stack([perm_repeat_bboxes(image, self.iou_calculator, self.perm_repeat_gt_cfg) for image in boxes])
