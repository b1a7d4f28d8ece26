"""YOLOv5's box encoding, which reaches into the neighbouring cells."""

import torch
from mmdet.models.task_modules import BaseBBoxCoder
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import HorizontalBoxes, get_box_tensor
from torch import Tensor

from ...ops import centres_and_sizes


@TASK_UTILS.register_module()
class YOLOv5CrossGridCoder(BaseBBoxCoder):
    """Boxes relative to an anchor that is centred on its cell.

        centre = (2 sigmoid(t_xy) - 0.5 + cell) * stride      from -0.5 to 1.5 cells
        size   = (2 sigmoid(t_wh))^2 * anchor                 from 0 to 4 anchors

    As `YOLOV3Head` expects, an encoded box is sigmoid(t_xy) followed by the raw t_wh.

    Args:
        eps: sigmoid(t_wh) is kept this far from 0 and 1, which bounds the targets of sizes out of reach.
    """

    def __init__(self, eps: float = 1e-4, use_box_type: bool = False) -> None:
        super().__init__(use_box_type=use_box_type)
        self.eps = eps

    def encode(self, bboxes: Tensor, gt_bboxes: Tensor, stride: Tensor | float) -> Tensor:
        """(N, 4) targets for (N, 4) anchors and their objects; `stride` is a number or (N,)."""
        anchor_centre, anchor_size = centres_and_sizes(get_box_tensor(bboxes))
        centre, size = centres_and_sizes(get_box_tensor(gt_bboxes))
        stride = torch.as_tensor(stride, device=centre.device).reshape(-1, 1)
        xy = ((centre - anchor_centre) / stride + 1) / 2
        return torch.cat([xy.clamp(0, 1), ((size / anchor_size).sqrt() / 2).logit(self.eps)], dim=-1)

    def decode(self, bboxes: Tensor, pred_bboxes: Tensor, stride: Tensor | float) -> Tensor:
        """(..., N, 4) float32 boxes for (N, 4) anchors; `stride` is a number, (N,) or (N, 1)."""
        anchor_centre, anchor_size = centres_and_sizes(get_box_tensor(bboxes).float())
        xy, wh = pred_bboxes.float().split(2, dim=-1)
        centre = anchor_centre + (2 * xy - 1) * torch.as_tensor(stride, device=xy.device).reshape(-1, 1)
        half = 2 * wh.sigmoid().square() * anchor_size
        boxes = torch.cat([centre - half, centre + half], dim=-1)
        return HorizontalBoxes(boxes) if self.use_box_type else boxes
