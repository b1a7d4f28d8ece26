"""What a stock `AnchorHead` does to learn its boxes, for all images and levels at once."""

from collections.abc import Sequence

from mmdet.models.dense_heads import AnchorHead
from torch import Tensor

from ...ops import take_rows
from ..padded import PaddedBatch
from ..task_modules import YOLOv5CrossGridAssigner
from ..task_modules.anchor_grid import AnchorGrid
from ..task_modules.delta_coding import decode_deltas, encode_deltas, is_delta_coder
from ..task_modules.masked_losses import masked_box_loss
from .assigner import FastMaxIoUAssigner


def slow_box_setting(head: AnchorHead) -> str | None:
    """The name of a setting with which only the stock code can make the head's boxes, if there is one."""
    if not is_delta_coder(head.bbox_coder):
        return 'bbox_coder'
    if head.prior_generator.use_box_type:
        return 'anchor_generator'
    return None


def assigns_batches(head: AnchorHead) -> bool:
    """Whether `assign_anchors` can use its assigner. A subclass of ours may have changed the stock method."""
    return type(head.assigner) in (FastMaxIoUAssigner, YOLOv5CrossGridAssigner)


def assign_anchors(head: AnchorHead, maps: Sequence[Tensor], batch: PaddedBatch) -> tuple[Tensor, Tensor]:
    """The (N, 4) anchors of the `maps`, and their (B, N) `gt_inds`."""
    if isinstance(head.assigner, YOLOv5CrossGridAssigner):
        head.assigner.check_anchors_of(head.prior_generator)
    grid = AnchorGrid.of(head.prior_generator, maps)
    return grid.anchors, head.assigner.assign_grid(grid, batch, grid.allowed(batch, head.train_cfg['allowed_border']))


def anchor_box_loss(
    head: AnchorHead, anchors: Tensor, deltas: Tensor, batch: PaddedBatch, rows: Tensor, positive: Tensor, count: Tensor
) -> Tensor:
    """The head's `loss_bbox`, summed over the `positive` anchors and divided by `count`.

    Args:
        anchors: (B, S, 4), or (S, 4) that all images share.
        deltas: (B, S, 4), as the head predicts them.
        rows, positive: (B, S): the row of each anchor's object in `batch`, and whether it has one.
    """
    predicted, wanted = deltas, take_rows(batch.objects.boxes, rows)
    if head.reg_decoded_bbox:
        predicted = decode_deltas(head.bbox_coder, anchors, predicted)
    else:
        wanted = encode_deltas(head.bbox_coder, anchors, wanted)
    return masked_box_loss(head.loss_bbox, predicted.flatten(0, 1), wanted.flatten(0, 1), positive.flatten(), count)
