"""Box voting (Gidaris and Komodakis, ICCV 2015)."""

from torch import Tensor

from .boxes import box_iou


def voted_boxes(winners: Tensor, voters: Tensor, weights: Tensor, iou_threshold: float) -> Tensor:
    """Each of the (B, D, 4) `winners` of NMS becomes the weighted mean of the boxes that overlap it by more than that.

    Args:
        voters: (B, D, K, 4) the boxes that may vote on each winner.
        weights: (B, D, K). A winner for which nobody votes stays as it is.
    """
    votes = weights * (box_iou(winners[:, :, None], voters) > iou_threshold)
    total = votes.sum(dim=2, keepdim=True)
    shift = (votes[..., None] * (voters - winners[:, :, None])).sum(dim=2)
    return winners + shift / total.clamp(min=1e-12)
