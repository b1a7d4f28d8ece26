"""What a stock `BBoxHead` makes of its outputs, for a padded batch: refined boxes, and detections."""

import torch
from mmdet.models.roi_heads import BBoxHead
from mmengine import ConfigDict
from torch import Tensor

from ...ops import take_rows, voted_boxes
from ..padded import Detections
from ..task_modules.delta_coding import decode_deltas
from ..task_modules.suppression import suppress
from .box_task import deltas_of_class


def refined_boxes(head: BBoxHead, boxes: Tensor, deltas: Tensor, labels: Tensor, image_sizes: Tensor) -> Tensor:
    """(B, K, 4) `boxes`, moved by the (B, K, 4 * classes) `deltas` of their (B, K) `labels`."""
    deltas = deltas_of_class(head, deltas.flatten(0, 1), labels.flatten()).reshape(boxes.shape)
    return decode_deltas(head.bbox_coder, boxes, deltas, image_sizes)


def detections_of(
    head: BBoxHead,
    proposals: Tensor,
    valid: Tensor,
    logits: Tensor,
    deltas: Tensor,
    image_sizes: Tensor,
    cfg: ConfigDict,
) -> Detections:
    """Each of the (B, K) proposals is a candidate for each class."""
    scores = logits.softmax(dim=2)[:, :, :-1]  # (B, K, classes)
    images, count, classes = scores.shape
    boxes = decode_deltas(head.bbox_coder, proposals[:, :, None], deltas.reshape(images, count, -1, 4), image_sizes)
    boxes = boxes.expand(images, count, classes, 4)
    is_candidate = (scores > cfg.score_thr) & valid[:, :, None]
    labels = torch.arange(head.num_classes, device=scores.device).repeat(count)
    found = suppress(boxes.flatten(1, 2), scores.flatten(1), labels, is_candidate.flatten(1), cfg)
    return _put_to_the_vote(found, boxes, scores * is_candidate, cfg.vote_iou) if cfg.get('vote_iou') else found


def _put_to_the_vote(found: Detections, boxes: Tensor, scores: Tensor, iou_threshold: float) -> Detections:
    """Of the (B, K, classes, 4) `boxes`, those of a detection's class vote on it, by their (B, K, classes) `scores`."""
    voters = take_rows(boxes.transpose(1, 2).flatten(2), found.labels)
    voters = voters.reshape(voters.shape[0], voters.shape[1], boxes.shape[1], 4)
    weights = take_rows(scores.transpose(1, 2), found.labels)
    return found._replace(boxes=voted_boxes(found.boxes, voters, weights, iou_threshold))
