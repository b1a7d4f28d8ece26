"""Consistent Supervision for one-stage detectors, whose RoIs are their own detections."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models.utils import unpack_gt_instances
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..dense_heads import YOLOv5CrossGridHead
from ..dense_heads.padded_head import Outputs, PaddedDenseHead
from ..fast import FastRetinaHead, FastSingleStageDetector
from ..fast.box_task import BoxTask, StockBoxTask
from ..fast.roi_samples import can_sample_padded, sample_rois
from ..fpn_start import StartsFromFPN
from ..layers.pooling import Pooler
from ..necks import AugFPN, laterals_of
from ..padded import Detections, PaddedBatch, PaddedBoxes
from ..precision import keep_boxes_in_float32
from ..roi_heads.auxiliary_head import background_box, build_auxiliary_head
from ..roi_heads.consistent_supervision import LAMBDA, auxiliary_losses
from ..shortcuts import uses_batch_statistics

AUX_TRAIN_CFG = dict(
    proposals=dict(nms_pre=2000, score_thr=0.01, nms=dict(type='nms', iou_threshold=0.7), max_per_img=1000),
    assigner=dict(type='FastMaxIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False),
    sampler=dict(type='FastRandomSampler', num=512, pos_fraction=0.25, add_gt_as_proposals=True),
    pos_weight=-1,
)


@MODELS.register_module()
class ConsistentSupervisionDetector(StartsFromFPN, FastSingleStageDetector):
    """A one-stage detector that, in training, also runs an R-CNN head on each lateral.

    Args:
        aux_loss_weight: The paper's lambda.
        aux_bbox_head: Overrides for the config of that head, which is otherwise the two-FC one.
        aux_train_cfg: Overrides for `AUX_TRAIN_CFG`.
    """

    def __init__(
        self,
        *,
        aux_loss_weight: float = LAMBDA,
        aux_bbox_head: dict | None = None,
        aux_train_cfg: dict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        neck = next((module for module in self.modules() if isinstance(module, AugFPN)), None)
        if neck is None:
            raise ValueError('ConsistentSupervisionDetector needs the laterals of an AugFPN neck.')
        head = dict(type='FastShared2FCBBoxHead', in_channels=neck.out_channels, num_classes=self.bbox_head.num_classes)
        self.aux_bbox_head = build_auxiliary_head(head, aux_bbox_head)
        self.aux_loss_weight = aux_loss_weight
        self.aux_train_cfg = ConfigDict(AUX_TRAIN_CFG)
        self.aux_train_cfg.update(aux_train_cfg or {})
        self.aux_assigner = TASK_UTILS.build(self.aux_train_cfg.assigner)
        self.aux_sampler = TASK_UTILS.build(self.aux_train_cfg.sampler)
        keep_boxes_in_float32(self)

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict:
        if not self.training:
            return super().loss(batch_inputs, batch_data_samples)
        x, batch = self._features(batch_inputs), PaddedBatch.of(batch_data_samples, batch_inputs.device)
        losses, proposals, valid = self.loss_and_proposals(x, batch)
        laterals = laterals_of(x)
        pool = Pooler(self.aux_bbox_head.roi_feat_size, [_stride(lateral, batch_inputs) for lateral in laterals])
        task = self._task(proposals, valid, batch)
        return losses | auxiliary_losses(self.aux_bbox_head, pool, laterals, task, self.aux_loss_weight)

    def loss_and_proposals(self, x: Sequence[Tensor], batch: PaddedBatch) -> tuple[dict, Tensor, Tensor]:
        """The dense head's losses; the (B, K, 4) boxes that it detects in eval mode; and which (B, K) are valid."""
        head = self.bbox_head
        if _is_the_same_in_eval_mode(head):
            outputs, (objects, crowds, metas) = head(x), unpack_gt_instances(batch.samples)
            return head.loss_by_feat(*outputs, objects, metas, crowds), *self._proposals(outputs, batch)
        # First the losses: autocast would otherwise reuse the weights that it has cast without gradients.
        losses = head.loss(x, batch.samples)
        with torch.no_grad(), _in_eval_mode(head):
            return losses, *self._proposals(head(x), batch)

    def _proposals(self, outputs: Outputs, batch: PaddedBatch) -> tuple[Tensor, Tensor]:
        head, cfg = self.bbox_head, ConfigDict({**(self.test_cfg or {}), **self.aux_train_cfg.proposals})
        found: Detections | PaddedBoxes
        if isinstance(head, PaddedDenseHead) and head.detects_padded(cfg):
            found = head.detect_by_feat(outputs, batch.image_sizes, cfg)
        else:
            by_image = head.predict_by_feat(*outputs, batch_img_metas=[one.metainfo for one in batch.samples], cfg=cfg)
            found = PaddedBoxes.of(by_image, batch.image_sizes.device)
        return found.boxes.detach(), found.valid

    def _task(self, proposals: Tensor, valid: Tensor, batch: PaddedBatch) -> BoxTask | StockBoxTask:
        """The RoIs that the auxiliary head learns from. Another assigner or sampler than ours goes image by image."""
        assigner, sampler = self.aux_assigner, self.aux_sampler
        if can_sample_padded(assigner, sampler):
            drop_padding = uses_batch_statistics(self.aux_bbox_head)
            return BoxTask(sample_rois(assigner, sampler, proposals, valid, batch, drop_padding), self.aux_train_cfg)
        samples = []
        for boxes, is_valid, image in zip(proposals, valid, batch.samples):
            rois = InstanceData(priors=boxes[is_valid] if is_valid.any() else background_box(boxes.device))
            assigned = assigner.assign(rois, image.gt_instances, image.get('ignored_instances'))
            samples.append(sampler.sample(assigned, rois, image.gt_instances))
        return StockBoxTask(samples, self.aux_train_cfg)


def _is_the_same_in_eval_mode(head: nn.Module) -> bool:
    """Whether one pass serves both the loss and the proposals. Other heads give other units or outputs in training."""
    is_ours = type(head) in (FastRetinaHead, YOLOv5CrossGridHead)
    return is_ours and not uses_batch_statistics(head)


@contextmanager
def _in_eval_mode(head: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in head.modules()}
    head.eval()
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def _stride(features: Tensor, images: Tensor) -> int:
    """Strides are powers of two, and a map's size is the input's over its stride, rounded either way."""
    return 2 ** round(math.log2(max(images.shape[2:]) / max(features.shape[2:])))
