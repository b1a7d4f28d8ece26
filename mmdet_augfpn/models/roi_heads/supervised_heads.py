"""The stock RoI heads, with the losses of Consistent Supervision added in training."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from mmdet.models import roi_heads as stock
from mmdet.models.task_modules import SamplingResult
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..fast.box_task import BoxTask, StockBoxTask
from ..fast.mask_task import MaskTask
from ..fast.roi_heads import BatchedHead, stages_of
from ..fpn_start import StartsFromFPN
from ..layers.pooling import Pooler
from ..necks import laterals_of
from ..precision import keep_boxes_in_float32
from .auxiliary_head import background_box, build_auxiliary_head
from .consistent_supervision import LAMBDA, Task, auxiliary_losses, sampled_auxiliary_losses
from .soft_roi_selection import SoftRoIExtractor


class _SupervisedHead(StartsFromFPN, BatchedHead):
    """Adds auxiliary heads to the stock RoI head that follows it among a class's bases.

    Args:
        aux_loss_weight: The paper's lambda.
        aux_bbox_head: Overrides for the auxiliary box head's config, which is otherwise the main head's.
        aux_mask: Whether a detector with masks has an auxiliary mask head too.
        aux_one_lateral: Read each RoI from one lateral, drawn at random, and not from all.
    """

    def __init__(
        self,
        *,
        aux_loss_weight: float = LAMBDA,
        aux_bbox_head: dict | None = None,
        aux_mask: bool = True,
        aux_one_lateral: bool = False,
        **kwargs: Any,
    ) -> None:
        box_cfg = deepcopy(stages_of(kwargs['bbox_head'])[0])
        mask_cfg = deepcopy(stages_of(kwargs.get('mask_head'))[0])
        super().__init__(**kwargs)
        self.aux_loss_weight, self.aux_one_lateral = aux_loss_weight, aux_one_lateral
        self.aux_bbox_head = build_auxiliary_head(box_cfg, aux_bbox_head)
        self.aux_bbox_pool = _pooler_of(self.bbox_roi_extractor)
        self.aux_mask_head = None
        if aux_mask and mask_cfg:
            self.aux_mask_head = MODELS.build(mask_cfg)
            self.aux_mask_pool = _pooler_of(self.mask_roi_extractor)
        keep_boxes_in_float32(self)

    def loss(
        self, x: Sequence[Tensor], rpn_results_list: list[InstanceData], batch_data_samples: list[DetDataSample]
    ) -> dict:
        if not any(map(len, rpn_results_list)):
            rpn_results_list = [InstanceData(bboxes=background_box(x[0].device)), *rpn_results_list[1:]]
        return super().loss(x, rpn_results_list, batch_data_samples)

    def _features_and_further_losses(
        self, stage: int, x: Sequence[Tensor], extractor: nn.Module, task: BoxTask | MaskTask
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """On the padded path. Soft RoI Selection reads P at the very places at which the auxiliary head reads M."""
        is_for_masks = isinstance(task, MaskTask)
        head = self.aux_mask_head if is_for_masks else self.aux_bbox_head
        if stage > 0 or head is None or not self.training:
            return super()._features_and_further_losses(stage, x, extractor, task)
        pool = self.aux_mask_pool if is_for_masks else self.aux_bbox_pool
        maps, laterals = x[: len(pool.strides)], laterals_of(x)[: len(pool.strides)]
        is_alike = [m.shape for m in maps] == [m.shape for m in laterals]
        if self.aux_one_lateral or type(extractor) is not SoftRoIExtractor or not is_alike:
            return extractor(maps, task.rois), self._aux_losses(head, pool, x, task, self.aux_loss_weight)
        taps = pool.find_taps(maps, task.rois)
        features = extractor(maps, task.rois, taps=taps)
        return features, auxiliary_losses(head, pool, laterals, task, self.aux_loss_weight, taps)

    def _aux_losses(
        self, head: nn.Module, pool: Pooler, x: Sequence[Tensor], task: Task, weight: float
    ) -> dict[str, Tensor]:
        laterals = laterals_of(x)[: len(pool.strides)]
        if self.aux_one_lateral:
            return sampled_auxiliary_losses(head, pool, laterals, task, weight)
        return auxiliary_losses(head, pool, laterals, task, weight)

    def _aux_box_losses(self, x: Sequence[Tensor], samples: list[SamplingResult], weight: float) -> dict[str, Tensor]:
        """Where the stock code runs."""
        if not self.training:
            return {}
        task = StockBoxTask(samples, stages_of(self.train_cfg)[0])
        return self._aux_losses(self.aux_bbox_head, self.aux_bbox_pool, x, task, weight)

    def _aux_mask_losses(
        self, x: Sequence[Tensor], samples: list[SamplingResult], objects: list[InstanceData], weight: float
    ) -> dict[str, Tensor]:
        """Where the stock code runs."""
        if not self.training or self.aux_mask_head is None:
            return {}
        rois = bbox2roi([sample.pos_priors for sample in samples])
        labels = torch.cat([sample.pos_gt_labels for sample in samples])
        task = MaskTask(rois, labels, self.aux_mask_head.get_targets(samples, objects, stages_of(self.train_cfg)[0]))
        return self._aux_losses(self.aux_mask_head, self.aux_mask_pool, x, task, weight)


@MODELS.register_module()
class ConsistentSupervisionRoIHead(_SupervisedHead, stock.StandardRoIHead):
    """For Faster R-CNN and Mask R-CNN."""

    is_batched = True

    def bbox_loss(self, x: Sequence[Tensor], sampling_results: list[SamplingResult]) -> dict:
        results = super().bbox_loss(x, sampling_results)
        results['loss_bbox'] |= self._aux_box_losses(x, sampling_results, self.aux_loss_weight)
        return results

    def mask_loss(
        self,
        x: Sequence[Tensor],
        sampling_results: list[SamplingResult],
        bbox_feats: Tensor,
        batch_gt_instances: list[InstanceData],
    ) -> dict:
        results = super().mask_loss(x, sampling_results, bbox_feats, batch_gt_instances)
        results['loss_mask'] |= self._aux_mask_losses(x, sampling_results, batch_gt_instances, self.aux_loss_weight)
        return results


@MODELS.register_module()
class ConsistentSupervisionCascadeRoIHead(_SupervisedHead, stock.CascadeRoIHead):
    """For Cascade R-CNN: supervises with stage 0's RoIs and targets, at lambda whatever that stage's weight."""

    is_batched = True

    def loss(self, *args: Any, **kwargs: Any) -> dict:
        return {name.replace('s0.loss_aux', 'loss_aux'): loss for name, loss in super().loss(*args, **kwargs).items()}

    def bbox_loss(self, stage: int, x: Sequence[Tensor], sampling_results: list[SamplingResult], **kwargs: Any) -> dict:
        results = super().bbox_loss(stage, x, sampling_results, **kwargs)
        if stage == 0:
            results['loss_bbox'] |= self._aux_box_losses(x, sampling_results, self._stage_lambda())
        return results

    def mask_loss(
        self,
        stage: int,
        x: Sequence[Tensor],
        sampling_results: list[SamplingResult],
        batch_gt_instances: list[InstanceData],
        **kwargs: Any,
    ) -> dict:
        results = super().mask_loss(stage, x, sampling_results, batch_gt_instances, **kwargs)
        if stage == 0:
            results['loss_mask'] |= self._aux_mask_losses(x, sampling_results, batch_gt_instances, self._stage_lambda())
        return results

    def _stage_lambda(self) -> float:
        """What becomes lambda once the stock head has multiplied stage 0's losses by their weight."""
        return self.aux_loss_weight / self.stage_loss_weights[0]


@MODELS.register_module()
class ConsistentSupervisionMaskScoringRoIHead(ConsistentSupervisionRoIHead, stock.MaskScoringRoIHead):
    """For Mask Scoring R-CNN."""


@MODELS.register_module()
class ConsistentSupervisionHybridTaskCascadeRoIHead(
    ConsistentSupervisionCascadeRoIHead, stock.HybridTaskCascadeRoIHead
):
    """For Hybrid Task Cascade, whose boxes alone are supervised."""

    def __init__(self, *, aux_mask: bool = False, **kwargs: Any) -> None:
        if aux_mask:
            raise ValueError("Hybrid Task Cascade's mask heads feed each other, so aux_mask must be False.")
        super().__init__(aux_mask=False, **kwargs)


def _pooler_of(extractors: nn.Module) -> Pooler:
    extractor = stages_of(extractors)[0]
    pool = getattr(extractor, 'pool', None)
    return pool if isinstance(pool, Pooler) else Pooler.like(extractor)
