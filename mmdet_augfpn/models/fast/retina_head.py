"""RetinaNet's head, which takes all images and levels at once."""

from collections.abc import Sequence

import torch
from mmcv.cnn import ConvModule
from mmdet.models.dense_heads import RetinaHead
from mmdet.registry import MODELS
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import best_scores, constant, take_rows
from ..dense_heads.padded_head import Outputs, PaddedDenseHead, ScoredBoxes, by_prior, for_each_prior
from ..precision import widened
from ..shortcuts import may_take_shortcuts
from ..task_modules.anchor_grid import AnchorGrid
from ..task_modules.delta_coding import decode_deltas, is_delta_coder


@MODELS.register_module()
class FastRetinaHead(PaddedDenseHead, RetinaHead):
    """`RetinaHead`, with its parameters, losses, gradients and detections. Boxes stay float32 under mixed precision."""

    def slow_setting(self) -> str | None:
        if not self.use_sigmoid_cls or getattr(self.loss_cls, 'custom_cls_channels', False):
            return 'loss_cls'
        if not is_delta_coder(self.bbox_coder):
            return 'bbox_coder'
        if self.prior_generator.use_box_type:
            return 'anchor_generator'
        return None

    def may_read_channels_last(self) -> bool:
        return may_take_shortcuts(self, ConvModule, type(self.loss_cls), type(self.loss_bbox))

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: list[InstanceData | None] | None = None,
    ) -> dict:
        truth = batch_gt_instances, batch_img_metas, batch_gt_instances_ignore
        return super().loss_by_feat(*widened((cls_scores, bbox_preds)), *truth)

    def predict_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        score_factors: Sequence[Tensor] | None = None,
        batch_img_metas: Sequence[dict] = (),
        cfg: ConfigDict | None = None,
        rescale: bool = False,
        with_nms: bool = True,
    ) -> list[InstanceData]:
        if self.slow_setting() or score_factors is not None:
            outputs = widened((cls_scores, bbox_preds, score_factors))
            return super().predict_by_feat(*outputs, batch_img_metas, cfg, rescale, with_nms)
        return self._predict_by_outputs((cls_scores, bbox_preds), batch_img_metas, cfg, rescale, with_nms)

    def scored_boxes(self, outputs: Outputs, image_sizes: Tensor, cfg: ConfigDict) -> ScoredBoxes:
        """`nms_pre` counts for each level."""
        cls_scores, bbox_preds = outputs
        levels, numbers = by_prior(cls_scores, self.num_classes), tuple(range(len(cls_scores)))
        is_in_level = for_each_prior(numbers, levels) == constant(numbers, torch.float32, image_sizes.device)[:, None]
        limits = cfg.get('score_thr', 0), cfg.get('nms_pre', -1)
        scores, priors, labels = best_scores(torch.cat(levels, dim=1).detach(), *limits, levels=is_in_level)

        deltas = take_rows(torch.cat(by_prior(bbox_preds, 4), dim=1).detach(), priors)
        anchors = AnchorGrid.of(self.prior_generator, cls_scores).anchors[priors]
        return ScoredBoxes(decode_deltas(self.bbox_coder, anchors, deltas, image_sizes), scores, labels)
