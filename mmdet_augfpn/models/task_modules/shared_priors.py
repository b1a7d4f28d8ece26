"""Decides which object gets a prior that several have activated. The order of the objects does not matter."""

import torch
import torch.nn.functional as F
from torch import Tensor


def best_objects(
    gt: Tensor, prior: Tensor, iou: Tensor, boxes: Tensor, labels: Tensor, num_priors: int
) -> tuple[Tensor, Tensor]:
    """For each prior: its object of best IoU, counted from 1 or else 0; and that IoU.

    `gt`, `prior` and `iou` describe pairs. One whose `iou` is negative does not count.
    """
    best_iou = iou.new_zeros(num_priors).scatter_reduce_(0, prior.flatten(), iou.flatten(), 'amax')

    # Among equals the object of the highest rank wins. Ranks go by value, not by order.
    gt_by_rank = _sorted_by_value(boxes, labels)
    rank = gt_by_rank.argsort()
    bid = torch.where(iou == best_iou[prior], rank[gt] + 1, 0)
    winning_bid = prior.new_zeros(num_priors).scatter_reduce_(0, prior.flatten(), bid.flatten(), 'amax')
    gt_inds_by_bid = F.pad(gt_by_rank + 1, (1, 0))
    return gt_inds_by_bid.index_select(0, winning_bid), best_iou


def _sorted_by_value(boxes: Tensor, labels: Tensor) -> Tensor:
    """The objects' indices, sorted by their coordinates and then by their labels."""
    order = torch.arange(len(boxes), device=boxes.device)
    for key in (labels, *boxes.T):  # the least significant first
        order = order[key[order].argsort(stable=True)]
    return order
