"""RetinaNet's head, which takes all images and levels at once."""

from collections.abc import Sequence

import torch
from mmcv.cnn import ConvModule
from mmdet.models.dense_heads import RetinaHead
from mmdet.models.losses import FocalLoss
from mmdet.models.task_modules import PseudoSampler
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import best_scores, constant, focal_loss, take_rows
from ..dense_heads.padded_head import Outputs, PaddedDenseHead, ScoredBoxes, by_prior, for_each_prior
from ..padded import PaddedBatch, PaddedBoxes, padded_crowds, sizes_of
from ..precision import widened
from ..shortcuts import is_our_class, keeps_methods, may_take_shortcuts
from ..task_modules.anchor_grid import AnchorGrid
from ..task_modules.delta_coding import decode_deltas
from ..task_modules.masked_losses import can_be_masked, positive_weight
from .anchor_targets import anchor_box_loss, assign_anchors, assigns_batches, slow_box_setting

_RESTATED = ('get_anchors', 'get_targets', '_get_targets_single', 'loss_by_feat_single')
"""The batched loss does not call these, so a subclass that changes one gets the stock loss."""
_RESTATED_IN_DETECTING = ('_predict_by_feat_single', '_bbox_post_process')


@MODELS.register_module()
class FastRetinaHead(PaddedDenseHead, RetinaHead):
    """`RetinaHead`, with its parameters, losses, gradients and detections. Boxes stay float32 under mixed precision."""

    def slow_setting(self) -> str | None:
        if not keeps_methods(self, RetinaHead, _RESTATED_IN_DETECTING):
            return 'type'
        if not self.use_sigmoid_cls or getattr(self.loss_cls, 'custom_cls_channels', False):
            return 'loss_cls'
        return slow_box_setting(self)

    def may_read_channels_last(self) -> bool:
        return is_our_class(self) and may_take_shortcuts(self, ConvModule, type(self.loss_cls), type(self.loss_bbox))

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: list[InstanceData | None] | None = None,
    ) -> dict:
        """The stock losses, summed over the levels."""
        truth = batch_gt_instances, batch_img_metas, batch_gt_instances_ignore
        if not self._has_batched_loss():
            return super().loss_by_feat(*widened((cls_scores, bbox_preds)), *truth)
        batch = _padded(*truth, cls_scores[0].device)
        anchors, gt_inds = assign_anchors(self, cls_scores, batch)
        positive, negative, assigned = gt_inds > 0, gt_inds == 0, (gt_inds - 1).clamp_(min=0)  # each (B, N)
        count = positive.sum(dim=1).clamp_(min=1).sum()  # the stock sampler counts one for an image without any

        labels = torch.where(positive, batch.objects.labels.gather(1, assigned), self.num_classes)
        weights = torch.where(positive, positive_weight(self.train_cfg), negative.float())
        logits, focal = torch.cat(by_prior(cls_scores, self.num_classes), dim=1), self.loss_cls
        class_loss = focal_loss(logits.flatten(0, 1), labels.flatten(), weights.flatten(), focal.alpha, focal.gamma)

        deltas = torch.cat(by_prior(bbox_preds, 4), dim=1).float()
        return dict(
            loss_cls=focal.loss_weight * class_loss / count,
            loss_bbox=anchor_box_loss(self, anchors, deltas, batch, assigned, positive, count),
        )

    def _has_batched_loss(self) -> bool:
        focal = self.loss_cls
        is_plain_focal = type(focal) is FocalLoss and not focal.activated and focal.reduction == 'mean'
        if self.slow_setting() or not is_plain_focal or not may_take_shortcuts(focal):
            return False
        has_stock_targets = keeps_methods(self, RetinaHead, _RESTATED) and type(self.sampler) is PseudoSampler
        return assigns_batches(self) and has_stock_targets and can_be_masked(self.loss_bbox)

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


def _padded(
    objects: list[InstanceData], metas: list[dict], crowds: list[InstanceData | None] | None, device: torch.device
) -> PaddedBatch:
    samples = [DetDataSample(metainfo={key: meta[key] for key in ('img_shape', 'pad_shape')}) for meta in metas]
    return PaddedBatch(
        PaddedBoxes.of(objects, device), padded_crowds(crowds or (), device), sizes_of(samples, device), samples
    )
