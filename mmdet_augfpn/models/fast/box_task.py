"""What a stock `BBoxHead` does with its outputs, for all RoIs of a batch at once."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import BBoxHead
from mmdet.models.task_modules import SamplingResult
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from mmengine.utils import apply_to
from torch import Tensor, nn

from ...ops import constant, take_rows
from ..shortcuts import keeps_methods
from ..task_modules.delta_coding import decode_deltas, encode_deltas, is_delta_coder
from ..task_modules.masked_losses import can_be_masked, is_plain_cross_entropy, masked_box_loss, positive_weight
from .roi_samples import RoISamples

NO_CLASS = -100
_RESTATED = (
    *('get_targets', '_get_targets_single', 'loss', 'loss_and_target', 'refine_bboxes', 'regress_by_class'),
    *('predict_by_feat', '_predict_by_feat_single'),
)


def decodes_as_stock(head: nn.Module) -> bool:
    """Whether `head` is a plain `BBoxHead` in all but its layers and its losses."""
    if not keeps_methods(head, BBoxHead, _RESTATED) or head.custom_cls_channels or head.custom_activation:
        return False
    return bool(head.with_cls and head.with_reg and is_delta_coder(head.bbox_coder))


def has_masked_losses(head: BBoxHead) -> bool:
    if not decodes_as_stock(head) or not is_plain_cross_entropy(head.loss_cls):
        return False
    return not head.loss_cls.use_sigmoid and can_be_masked(head.loss_bbox)


def deltas_of_class(head: BBoxHead, deltas: Tensor, labels: Tensor) -> Tensor:
    """(R, 4) from the head's (R, 4 * classes) `deltas`, for the (R,) `labels`."""
    if head.reg_class_agnostic:
        return deltas
    return take_rows(deltas.reshape(-1, head.num_classes, 4), labels[:, None]).squeeze(1)


class _Targets(NamedTuple):
    classes: Tensor
    """The background follows the objects' classes. Padding has `NO_CLASS`."""
    boxes: Tensor
    """Deltas, or with `reg_decoded_bbox` the objects' boxes."""
    positive: Tensor
    labels: Tensor


class BoxTask:
    """To classify and to locate the sampled RoIs. Heads with the same settings share the targets."""

    def __init__(self, samples: RoISamples, train_cfg: ConfigDict) -> None:
        self.samples, self.rois, self.train_cfg = samples, samples.rois, train_cfg
        self._count = samples.valid.sum(dtype=torch.float32).clamp_(min=1)
        self._known_targets: dict[tuple, _Targets] = {}

    def losses(self, head: BBoxHead, outputs: tuple[Tensor, Tensor], repeats: int = 1) -> dict[str, Tensor]:
        """`loss_cls` and `loss_bbox`, as means over the `outputs` for all RoIs, `repeats` times one after another."""
        if not has_masked_losses(head):
            return self._stock_losses(head, outputs, repeats)
        (logits, deltas), targets = outputs, _Targets(*repeated(tuple(self._targets(head)), repeats))
        count = self._count if repeats == 1 else self._count * repeats
        predicted = deltas_of_class(head, deltas, targets.labels)
        if head.reg_decoded_bbox:
            predicted = decode_deltas(head.bbox_coder, self.rois[:, 1:].repeat(repeats, 1), predicted)
        weights = self._class_weights(head, logits)
        class_loss = F.cross_entropy(logits, targets.classes, weights, ignore_index=NO_CLASS, reduction='sum')
        return dict(
            loss_cls=class_loss / count,
            loss_bbox=masked_box_loss(head.loss_bbox, predicted, targets.boxes, targets.positive, count),
        )

    def accuracy(self, head: BBoxHead, logits: Tensor) -> Tensor:
        """(1,), in per cent."""
        is_right = logits.detach().argmax(dim=1) == self._targets(head).classes
        return 100 * is_right.sum(0, keepdim=True) / self._count

    def _class_weights(self, head: BBoxHead, logits: Tensor) -> Tensor:
        """(classes + 1,): the loss's weight, times its `class_weight`, times `pos_weight` for an object."""
        loss, pos_weight = head.loss_cls, positive_weight(self.train_cfg)
        *of_objects, of_background = [1] * (head.num_classes + 1) if loss.class_weight is None else loss.class_weight
        weights = (*(pos_weight * weight for weight in of_objects), of_background)
        return constant(tuple(loss.loss_weight * weight for weight in weights), logits.dtype, logits.device)

    def _targets(self, head: BBoxHead) -> _Targets:
        samples, coder = self.samples, head.bbox_coder
        settings = (head.num_classes, head.reg_decoded_bbox, *coder.means, *coder.stds)
        if settings not in self._known_targets:
            background, no_class = constant((head.num_classes, NO_CLASS), torch.long, self.rois.device)
            boxes = samples.boxes if head.reg_decoded_bbox else encode_deltas(coder, self.rois[:, 1:], samples.boxes)
            classes = torch.where(samples.positive, samples.labels, torch.where(samples.valid, background, no_class))
            self._known_targets[settings] = _Targets(classes, boxes, samples.positive, samples.labels)
        return self._known_targets[settings]

    def _stock_losses(self, head: BBoxHead, outputs: tuple, repeats: int) -> dict[str, Tensor]:
        """By the head's own methods. They take the batch as one image, with the positives first and no padding."""
        samples = self.samples
        (positives,), (negatives,) = torch.where(samples.positive), torch.where(samples.valid & ~samples.positive)
        as_one_image = SimpleNamespace(
            pos_priors=self.rois[positives, 1:],
            neg_priors=self.rois[negatives, 1:],
            pos_gt_bboxes=samples.boxes[positives],
            pos_gt_labels=samples.labels[positives],
        )
        order = torch.cat([positives, negatives])
        rows = torch.cat([order + repeat * len(self.rois) for repeat in range(repeats)])
        outputs = apply_to(outputs, torch.is_tensor, lambda output: output[rows])
        return _own_losses(head, outputs, self.rois[order], [as_one_image], self.train_cfg, repeats)


class StockBoxTask:
    """`BoxTask` for each image's `SamplingResult`, where the stock code has sampled."""

    def __init__(self, samples: list[SamplingResult], train_cfg: ConfigDict) -> None:
        self.samples, self.train_cfg = samples, train_cfg
        self.rois = bbox2roi([sample.priors for sample in samples])

    def losses(self, head: BBoxHead, outputs: tuple, repeats: int = 1) -> dict[str, Tensor]:
        return _own_losses(head, outputs, self.rois, self.samples, self.train_cfg, repeats)


def _own_losses(
    head: BBoxHead, outputs: tuple, rois: Tensor, samples: Sequence, train_cfg: ConfigDict, repeats: int
) -> dict[str, Tensor]:
    losses = head.loss(*outputs, *repeated((rois, *head.get_targets(samples, train_cfg)), repeats))
    return {name: loss for name, loss in losses.items() if name.startswith('loss')}  # and not the accuracy


def repeated(targets: tuple, repeats: int) -> tuple:
    """Each tensor in `targets`, `repeats` times one after another."""
    return targets if repeats == 1 else apply_to(targets, torch.is_tensor, lambda rows: torch.cat([rows] * repeats))
