"""YOLOv5's three losses, each for one level. The head adds up the levels, and weighs the three by their gains.

    box          mean over pairs of 1 - CIoU
    objectness   mean over all priors of BCE(logit, CIoU of the prior's object, or 0)
    class        mean over pairs and classes of BCE(logit, one-hot label)

A pair is an object and a prior that the cross-grid rule matches. A level has P of them, and may have none.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import complete_box_iou_loss

from ...ops import one_hot_cross_entropy


def complete_iou(found: Tensor, wanted: Tensor) -> Tensor:
    """(P,) CIoU of (P, 4) boxes: the IoU, less penalties for the distance of the centres and for the aspect ratios."""
    near_corner, far_corner = found.split(2, dim=1)
    far_corner = torch.maximum(far_corner, near_corner + 1e-5)  # CIoU divides by the height, which may have collapsed
    return 1 - complete_box_iou_loss(torch.cat([near_corner, far_corner], dim=1), wanted)


def box_loss(ciou: Tensor) -> Tensor:
    return (1 - ciou).sum() / max(len(ciou), 1)


def objectness_loss(logits: Tensor, positives: Tensor, ciou: Tensor, ignored: Tensor | None) -> Tensor:
    """The target is the CIoU, but at least 0; the highest, where objects share a prior.

    Args:
        logits: (N,), of all priors.
        positives: (P,): each pair's prior.
        ciou: (P,).
        ignored: (N,): the priors that are not to be learnt as background.
    """
    target = torch.zeros_like(logits).scatter_reduce_(0, positives, ciou.detach(), 'amax')
    weight = None if ignored is None else (~ignored).float().index_fill_(0, positives, 1)
    return F.binary_cross_entropy_with_logits(logits, target, weight)


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """For (P, classes) logits and (P,) labels."""
    return one_hot_cross_entropy(logits, labels) / max(logits.numel(), 1)


def objectness_balance(strides: Sequence[int]) -> list[float]:
    """The weight of each level's objectness loss. The finest level has the most background, and weighs most."""
    finest_first = (4.0, 1.0, 0.4) if len(strides) == 3 else (4.0, 1.0, 0.25, 0.06, 0.02)
    return [finest_first[sorted(strides).index(stride)] for stride in strides]
