"""Stock losses over the positive rows of a table, without picking them out, which would make the host wait."""

import torch
from mmdet.models import losses
from mmengine import ConfigDict
from torch import Tensor, nn

from ...ops import constant

_OF_DISTANCES = (losses.L1Loss, losses.SmoothL1Loss, losses.BalancedL1Loss, losses.MSELoss)
_OF_OVERLAPS = (
    *(losses.IoULoss, losses.GIoULoss, losses.DIoULoss, losses.CIoULoss),
    *(losses.EIoULoss, losses.SIoULoss, losses.BoundedIoULoss),
)
_STAND_INS = ((0, 0, 2, 3), (1, 1, 4, 5))
"""A prediction and a target on which each loss of overlaps and its gradient are finite."""


def is_plain_cross_entropy(loss: nn.Module) -> bool:
    """Whether `loss` is one call of torch's softmax or sigmoid cross-entropy, with `class_weight` and `loss_weight`."""
    is_stock = type(loss) is losses.CrossEntropyLoss
    return is_stock and not loss.use_mask and loss.reduction == 'mean' and loss.ignore_index is None


def positive_weight(train_cfg: ConfigDict) -> float:
    """Of a positive in the class loss. MMDetection writes -1 for 1."""
    return train_cfg['pos_weight'] if train_cfg['pos_weight'] > 0 else 1


def can_be_masked(loss: nn.Module) -> bool:
    return type(loss) in (*_OF_DISTANCES, *_OF_OVERLAPS) and loss.reduction == 'mean'


def masked_box_loss(
    loss: nn.Module, predicted: Tensor, wanted: Tensor, is_positive: Tensor, avg_factor: Tensor | float
) -> Tensor:
    """The `loss` of those (N, 4) rows that are (N,) positive, summed and divided. Other targets may hold anything."""
    is_positive = is_positive[:, None]
    if type(loss) in _OF_DISTANCES:  # a row that is its own target has no loss and no gradient
        wanted = torch.where(is_positive, wanted, predicted.detach())
        return loss(predicted, wanted, reduction_override='sum') / avg_factor
    any_prediction, any_target = constant(_STAND_INS, predicted.dtype, predicted.device)
    predicted = torch.where(is_positive, predicted, any_prediction)
    wanted = torch.where(is_positive, wanted, any_target)
    terms = loss(predicted, wanted, reduction_override='none')  # one for each row, or for each coordinate
    return (terms * (is_positive if terms.ndim == 2 else is_positive[:, 0])).sum() / avg_factor
