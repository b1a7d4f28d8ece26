"""Consistent Supervision: in training, the main head's RoIs are also classified and regressed from each lateral."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from mmdet.models import roi_heads as stock
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..fpn_start import StartsFromFPN
from ..necks import laterals_of
from .auxiliary_losses import auxiliary_box_losses, auxiliary_mask_losses
from .pooling import Pooler


def _first(stages: Any) -> Any:
    """Stage 0 of a cascade's part; the part itself in other heads."""
    return stages[0] if isinstance(stages, list | tuple | nn.ModuleList) else stages


class ConsistentSupervision(StartsFromFPN, stock.BaseRoIHead):
    """Adds auxiliary heads to the stock RoI head that follows it among a class's bases.

    Args:
        aux_loss_weight: The paper's lambda.
        aux_bbox_head: Config of the auxiliary box head; by default, the main head's.
        aux_mask: Whether a detector with masks has an auxiliary mask head too.
    """

    def __init__(
        self, *, aux_loss_weight: float = 0.25, aux_bbox_head: dict | None = None, aux_mask: bool = True, **kwargs: Any
    ) -> None:
        box_cfg, mask_cfg = deepcopy([aux_bbox_head or _first(kwargs['bbox_head']), _first(kwargs.get('mask_head'))])
        super().__init__(**kwargs)
        self.aux_loss_weight = aux_loss_weight
        self.aux_bbox_head, self.aux_bbox_pool = MODELS.build(box_cfg), self._pooler(self.bbox_roi_extractor)
        self.aux_mask_head = None
        if aux_mask and mask_cfg:
            self.aux_mask_head, self.aux_mask_pool = (MODELS.build(mask_cfg), self._pooler(self.mask_roi_extractor))

    @staticmethod
    def _pooler(extractors: nn.Module) -> Pooler:
        return getattr(_first(extractors), 'pool', None) or Pooler.like(_first(extractors))

    def supervise_boxes(self, results: dict, x: Sequence[Tensor], samples: list, scale: float = 1) -> dict:
        """Adds the auxiliary terms to the `results` of `bbox_loss`."""
        if self.training:
            results['loss_bbox'] |= auxiliary_box_losses(
                self.aux_bbox_head,
                self.aux_bbox_pool,
                laterals_of(x),
                samples,
                _first(self.train_cfg),
                self.aux_loss_weight * scale,
            )
        return results

    def supervise_masks(
        self, results: dict, x: Sequence[Tensor], samples: list, objects: list, scale: float = 1
    ) -> dict:
        """Adds the auxiliary term to the `results` of `mask_loss`."""
        if self.training and self.aux_mask_head is not None:
            results['loss_mask'] |= auxiliary_mask_losses(
                self.aux_mask_head,
                self.aux_mask_pool,
                laterals_of(x),
                samples,
                objects,
                _first(self.train_cfg),
                self.aux_loss_weight * scale,
            )
        return results

    def loss(self, x: Sequence[Tensor], rpn_results_list: list, batch_data_samples: list) -> dict:
        if not any(map(len, rpn_results_list)):
            # Without RoIs the stock heads leave out losses, and the other ranks would wait for this one's
            # gradients. One background RoI, outside the image, keeps every loss and gradient in place.
            outside = x[0].new_tensor([[-512, -512, -256, -256]]).float()
            rpn_results_list = [InstanceData(bboxes=outside), *rpn_results_list[1:]]
        return super().loss(x, rpn_results_list, batch_data_samples)

    def _bbox_forward(self, *args: Any, **kwargs: Any) -> dict:
        """Under autocast, boxes are decoded and go into NMS in float32."""
        results = super()._bbox_forward(*args, **kwargs)
        outputs = [name for name in ('cls_score', 'bbox_pred') if isinstance(results[name], Tensor)]
        return results | {name: results[name].float() for name in outputs if results[name].element_size() < 4}


@MODELS.register_module()
class ConsistentSupervisionRoIHead(ConsistentSupervision, stock.StandardRoIHead):
    """For Faster R-CNN and Mask R-CNN."""

    def bbox_loss(self, x: Sequence[Tensor], sampling_results: list) -> dict:
        return self.supervise_boxes(super().bbox_loss(x, sampling_results), x, sampling_results)

    def mask_loss(
        self, x: Sequence[Tensor], sampling_results: list, bbox_feats: Tensor, batch_gt_instances: list
    ) -> dict:
        results = super().mask_loss(x, sampling_results, bbox_feats, batch_gt_instances)
        return self.supervise_masks(results, x, sampling_results, batch_gt_instances)


@MODELS.register_module()
class ConsistentSupervisionCascadeRoIHead(ConsistentSupervision, stock.CascadeRoIHead):
    """For Cascade R-CNN: supervises with stage 0's RoIs and targets, at lambda whatever that stage's weight."""

    def bbox_loss(self, stage: int, x: Sequence[Tensor], sampling_results: list, **kwargs: Any) -> dict:
        results = super().bbox_loss(stage, x, sampling_results, **kwargs)
        return results if stage else self.supervise_boxes(results, x, sampling_results, 1 / self.stage_loss_weights[0])

    def mask_loss(
        self, stage: int, x: Sequence[Tensor], sampling_results: list, batch_gt_instances: list, **kwargs: Any
    ) -> dict:
        results = super().mask_loss(stage, x, sampling_results, batch_gt_instances, **kwargs)
        scale = 1 / self.stage_loss_weights[0]
        return results if stage else self.supervise_masks(results, x, sampling_results, batch_gt_instances, scale)

    def loss(self, *args: Any, **kwargs: Any) -> dict:
        return {name.replace('s0.loss_aux', 'loss_aux'): loss for name, loss in super().loss(*args, **kwargs).items()}


@MODELS.register_module()
class ConsistentSupervisionMaskScoringRoIHead(ConsistentSupervisionRoIHead, stock.MaskScoringRoIHead):
    """For Mask Scoring R-CNN."""


@MODELS.register_module()
class ConsistentSupervisionHybridTaskCascadeRoIHead(
    ConsistentSupervisionCascadeRoIHead, stock.HybridTaskCascadeRoIHead
):
    """For Hybrid Task Cascade. Its mask heads feed each other, so only the boxes are supervised."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(aux_mask=False, **kwargs)
