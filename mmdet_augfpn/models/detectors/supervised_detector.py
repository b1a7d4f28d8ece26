"""Consistent Supervision for one-stage detectors, whose RoIs are their own detections."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.task_modules import SamplingResult
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from ..fast import FastSingleStageDetector
from ..fpn_start import StartsFromFPN
from ..necks import AugFPN, laterals_of
from ..precision import keep_boxes_in_float32
from ..roi_heads.auxiliary_head import background_box, build_auxiliary_head
from ..roi_heads.box_task import StockBoxTask
from ..roi_heads.consistent_supervision import LAMBDA, auxiliary_losses
from ..roi_heads.pooling import Pooler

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
        x = self.extract_feat(batch_inputs)
        # Before the proposals: autocast would otherwise reuse the weights that it cast there, without gradients.
        losses = self.bbox_head.loss(x, batch_data_samples)
        if not self.training:
            return losses
        samples = list(map(self._sample, self.proposals(x, batch_data_samples), batch_data_samples))
        laterals = laterals_of(x)
        pool = Pooler(self.aux_bbox_head.roi_feat_size, [_stride(lateral, batch_inputs) for lateral in laterals])
        return losses | auxiliary_losses(
            self.aux_bbox_head, pool, laterals, StockBoxTask(samples, self.aux_train_cfg), self.aux_loss_weight
        )

    @torch.no_grad()
    def proposals(self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample]) -> list[Tensor]:
        """The dense head's boxes in eval mode. In training mode some heads give other units or other outputs."""
        modes = {module: module.training for module in self.bbox_head.modules()}
        try:
            outputs = self.bbox_head.eval()(x)
            cfg = ConfigDict({**(self.test_cfg or {}), **self.aux_train_cfg.proposals})
            metas = [image.metainfo for image in batch_data_samples]
            return [found.bboxes for found in self.bbox_head.predict_by_feat(*outputs, batch_img_metas=metas, cfg=cfg)]
        finally:
            for module, mode in modes.items():
                module.training = mode

    def _sample(self, boxes: Tensor, image: DetDataSample) -> SamplingResult:
        rois = InstanceData(priors=boxes if len(boxes) else background_box(boxes.device))
        assigned = self.aux_assigner.assign(rois, image.gt_instances, image.get('ignored_instances'))
        return self.aux_sampler.sample(assigned, rois, image.gt_instances)


def _stride(features: Tensor, images: Tensor) -> int:
    """Strides are powers of two, and a map's size is the input's over its stride, rounded either way."""
    return 2 ** round(math.log2(max(images.shape[2:]) / max(features.shape[2:])))
