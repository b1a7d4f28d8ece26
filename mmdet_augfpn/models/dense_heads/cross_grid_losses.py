"""YOLOv5's three losses. Each is a mean within a level, and a sum over the levels; the head weighs them by its gains.

    box          mean over pairs of 1 - CIoU
    objectness   mean over all priors of BCE(logit, CIoU of the prior's object, or 0)
    class        mean over pairs and classes of BCE(logit, one-hot label)

A pair is an object and a prior that the cross-grid rule matches. All levels are computed at once, so a mean is a sum
in which each of the P pairs has its `share`: 1 / (the pairs of its level), or 0 if it is padding.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import one_hot_cross_entropy

EPS, THINNEST = 1e-7, 1e-5


def complete_iou(found: Tensor, wanted: Tensor) -> Tensor:
    """(P,) CIoU of (P, 4) boxes, as in torchvision's `complete_box_iou_loss`, which would make the host wait.

    CIoU = IoU - d^2 / c^2 - a v, where d is the distance of the centres, c the diagonal of the box around both,
    v measures how the aspect ratios differ, and a = v / (1 - IoU + v) has no gradient.
    """
    (near, far), (wanted_near, wanted_far) = (boxes.T.contiguous().split(2) for boxes in (found, wanted))  # (2, P)
    far = torch.maximum(far, near + THINNEST)  # v divides by the height, which may have collapsed
    (w, h), (wanted_w, wanted_h) = far - near, wanted_far - wanted_near

    overlap_w, overlap_h = (torch.minimum(far, wanted_far) - torch.maximum(near, wanted_near)).relu()
    overlap = overlap_w * overlap_h
    iou = overlap / (w * h + wanted_w * wanted_h - overlap + EPS)

    d_squared = ((near + far - (wanted_near + wanted_far)) / 2).square().sum(dim=0)
    c_squared = (torch.maximum(far, wanted_far) - torch.minimum(near, wanted_near)).square().sum(dim=0) + EPS
    v = 4 / math.pi**2 * (torch.atan(wanted_w / wanted_h) - torch.atan(w / h)).square()
    a = (v / (1 - iou + v + EPS)).detach()
    return iou - d_squared / c_squared - a * v


def box_loss(ciou: Tensor, share: Tensor) -> Tensor:
    return (share * (1 - ciou)).sum()


def objectness_loss(
    logits: Tensor, weights: Tensor, priors: Tensor, ciou: Tensor, share: Tensor, ignored: Tensor | None
) -> Tensor:
    """The target is the CIoU, but at least 0; the highest, where objects share a prior.

    Args:
        logits: (B, N), of all priors.
        weights: (N,): the balance of each prior's level, over the number of priors that the batch has there.
        priors: (P,): each pair's place among the B * N.
        ciou, share: (P,).
        ignored: (B, N): the priors that are not to be learnt as background.
    """

    def highest(of_pairs: Tensor) -> Tensor:
        return logits.new_zeros(logits.numel()).scatter_reduce_(0, priors, of_pairs, 'amax').view_as(logits)

    target = highest(ciou.detach() * (share > 0))
    if ignored is not None:
        is_positive = highest(share) > 0
        weights = weights * (is_positive | ~ignored)
    return F.binary_cross_entropy_with_logits(logits, target, weights, reduction='sum')


def class_loss(logits: Tensor, labels: Tensor, share: Tensor) -> Tensor:
    """For (P, classes) logits and (P,) labels."""
    return (share * one_hot_cross_entropy(logits, labels)).sum() / logits.shape[1]


def objectness_balance(strides: Sequence[int]) -> list[float]:
    """The weight of each level's objectness loss. The finest level has the most background, and weighs most."""
    finest_first = (4.0, 1.0, 0.4) if len(strides) == 3 else (4.0, 1.0, 0.25, 0.06, 0.02)
    return [finest_first[sorted(strides).index(stride)] for stride in strides]
