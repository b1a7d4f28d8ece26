"""From a batch's candidates to its detections, by the `nms` and `max_per_img` of a `test_cfg`."""

import torch
from mmengine import ConfigDict
from torch import Tensor

from ...ops import batched_nms
from ..padded import Detections


def is_plain_nms(nms: dict | None) -> bool:
    """Whether `survivors` does what mmcv does with this config."""
    if not nms or nms.get('type', 'nms') != 'nms' or 'iou_threshold' not in nms:
        return False
    return nms.keys() <= {'type', 'iou_threshold', 'class_agnostic', 'split_thr'}


def survivors(
    boxes: Tensor, scores: Tensor, groups: Tensor, valid: Tensor, cfg: ConfigDict, *, few_are_valid: bool = False
) -> tuple[Tensor, Tensor]:
    """`batched_nms` with the settings of `cfg`."""
    if cfg.nms.get('class_agnostic'):
        groups = torch.zeros_like(groups)
    return batched_nms(
        boxes, scores, groups, valid, cfg.nms.iou_threshold, cfg.max_per_img, few_are_valid=few_are_valid
    )


def suppress(boxes: Tensor, scores: Tensor, labels: Tensor, valid: Tensor, cfg: ConfigDict) -> Detections:
    """Class by class, of (B, N) candidates of which a score threshold has left few `valid`. `labels` may be (N,)."""
    return Detections.chosen(boxes, scores, labels, *survivors(boxes, scores, labels, valid, cfg, few_are_valid=True))
