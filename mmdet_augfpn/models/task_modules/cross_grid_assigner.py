"""YOLOv5's cross-grid assignment: an object activates every anchor of about its shape, in up to four cells."""

from collections.abc import Sequence
from logging import WARNING
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from mmengine import MessageHub, print_log
from mmengine.structures import InstanceData
from torch import Tensor

from .cross_grid_coder import YOLOv5CrossGridCoder, centres_and_sizes


class Matches(NamedTuple):
    """Equally long index tensors: object `gt` activates `anchor` in cell (`y`, `x`) of `level`."""

    gt: Tensor
    level: Tensor
    anchor: Tensor
    y: Tensor
    x: Tensor


@TASK_UTILS.register_module()
class YOLOv5CrossGridAssigner(BaseAssigner):
    """Matches objects to anchors by shape, and to cells by their centre.

    Args:
        prior_generator: The config of the head's anchor generator.
        ratio_thr: An anchor fits when neither side differs from the object's by this factor or more.
        num_cells: 1 is the cell that holds the centre; 3 adds the nearer neighbour along each axis; 4 adds
            the diagonal one between those.
        anchor_match: 'ratio', or 'best_iou' for YOLOv3's rule: the one anchor whose shape overlaps best.
        bbox_coder: The config of the head's coder. Only `YOLOV3Head` needs it, to prove that it uses ours.
    """

    def __init__(
        self,
        prior_generator: dict,
        ratio_thr: float = 4.0,
        num_cells: int = 3,
        anchor_match: str = 'ratio',
        bbox_coder: dict | None = None,
    ) -> None:
        if num_cells not in (1, 3, 4):
            raise ValueError(f'num_cells must be 1, 3 or 4, not {num_cells!r}.')
        if anchor_match not in ('ratio', 'best_iou'):
            raise ValueError(f"anchor_match must be 'ratio' or 'best_iou', not {anchor_match!r}.")
        if ratio_thr <= 1:
            raise ValueError(f'ratio_thr must be above 1, or no anchor can fit; got {ratio_thr}.')
        self.ratio_thr, self.num_cells, self.anchor_match = ratio_thr, num_cells, anchor_match
        self.has_our_coder = bool(bbox_coder) and isinstance(TASK_UTILS.build(bbox_coder), YOLOv5CrossGridCoder)

        generator = TASK_UTILS.build(prior_generator)
        if len(set(generator.num_base_priors)) > 1:
            raise ValueError(f'Every level needs as many anchors as the others, not {generator.num_base_priors}.')
        centres, self.anchor_sizes = centres_and_sizes(torch.stack(generator.base_anchors))  # (L, A, 2)
        self.strides = torch.tensor(generator.strides, dtype=torch.float32)  # (L, 2)
        # A cell is centred on its anchors. `AnchorGenerator` puts those on the corners of the feature map's cells.
        self.origins = centres[:, 0] - self.strides / 2
        self._seen = self._unmatched = 0

    def fits(self, sizes: Tensor) -> Tensor:
        """(L, A, N): which anchors suit each of the (N, 2) widths and heights."""
        w, h = sizes.T.contiguous()
        anchor_w, anchor_h = self.anchor_sizes.to(sizes.device)[..., None].unbind(2)
        if self.anchor_match == 'ratio':
            w, h = w / anchor_w, h / anchor_h
            low, high = torch.minimum(w, h), torch.maximum(w, h)
            return (low > 0) & (torch.maximum(high, 1 / low) < self.ratio_thr)
        overlap = torch.minimum(w, anchor_w) * torch.minimum(h, anchor_h)
        iou = overlap / (w * h + anchor_w * anchor_h - overlap)
        anchors = torch.arange(anchor_w.numel(), device=sizes.device).view_as(anchor_w)
        return (anchors == iou.flatten(0, 1).argmax(0)) & (w > 0) & (h > 0)

    def match(self, gt_bboxes: Tensor, featmap_sizes: Sequence[tuple[int, int]]) -> Matches:
        """All pairs of object and prior, also where objects share a prior.

        Args:
            gt_bboxes: (N, 4) boxes of x1, y1, x2, y2; those of a whole batch can be concatenated.
            featmap_sizes: (H, W) of each level.
        """
        if len(featmap_sizes) != len(self.strides):
            raise ValueError(
                f'Got {len(featmap_sizes)} feature maps, but prior_generator has {len(self.strides)} levels.'
            )
        centres, sizes = centres_and_sizes(gt_bboxes.float())
        last = centres.new_tensor([[[w - 1], [h - 1]] for h, w in featmap_sizes])
        origins, strides = self.origins.to(last.device)[..., None], self.strides.to(last.device)[..., None]
        u = (centres.T.contiguous() - origins) / strides  # (L, 2, N), in cells
        own = u.floor().clamp_(min=0).minimum(last)
        # The neighbour lies on the side of the nearer edge. There is none from mid-cell, or beyond the grid.
        step = (u - own - 0.5).sign_()
        step *= torch.where(step < 0, u > 1, u < last)

        level, anchor, gt = self.fits(sizes).nonzero(as_tuple=True)
        pair = level * len(centres) + gt
        x, y, dx, dy = (t.flatten().long().index_select(0, pair) for t in (*own.unbind(1), *step.unbind(1)))
        cells = [(gt, level, anchor, y, x)]
        for has_cell, to_y, to_x in [(dx, y, x + dx), (dy, y + dy, x), (dx * dy, y + dy, x + dx)][: self.num_cells - 1]:
            rows = has_cell.nonzero().squeeze(1)
            cells.append(tuple(t.index_select(0, rows) for t in (gt, level, anchor, to_y, to_x)))  # type: ignore[arg-type]
        return Matches(*map(torch.cat, zip(*cells)))

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        """`match` for stock heads: one object per prior, the best IoU winning. Priors in crowd regions are ignored."""
        if 'responsible_flags' in pred_instances and not self.has_our_coder:
            raise ValueError(
                'YOLOBBoxCoder would clamp the targets of neighbour cells. '
                "Set bbox_coder=dict(type='YOLOv5CrossGridCoder') both in YOLOV3Head and in this assigner."
            )
        priors, boxes = (get_box_tensor(pred_instances.priors).float(), get_box_tensor(gt_instances.bboxes).float())
        gt, prior = self._pairs(boxes, priors)
        self.log_unmatched(gt, len(boxes))

        iou = bbox_overlaps(boxes[gt], priors[prior], is_aligned=True)
        best = iou.new_zeros(len(priors)).scatter_reduce_(0, prior, iou, 'amax')
        order = torch.arange(len(boxes), device=boxes.device)
        for key in (gt_instances.labels, *boxes.T):  # ties go by the objects' values, not by their order
            order = order[key[order].argsort(stable=True)]
        claim = (order.argsort()[gt] + 1) * (iou == best[prior])
        winner = prior.new_zeros(len(priors)).scatter_reduce_(0, prior, claim, 'amax')
        gt_inds = F.pad(order + 1, (1, 0))[winner]
        labels = F.pad(gt_instances.labels, (1, 0), value=-1)[gt_inds]

        if gt_instances_ignore is not None and len(gt_instances_ignore):
            crowds, centres = (get_box_tensor(gt_instances_ignore.bboxes), centres_and_sizes(priors)[0][:, None])
            in_crowd = ((centres >= crowds[:, :2]) & (centres <= crowds[:, 2:])).all(2).any(1)
            gt_inds = gt_inds.masked_fill(in_crowd & (gt_inds == 0), -1)
        return AssignResult(len(boxes), gt_inds, best, labels)

    def _pairs(self, boxes: Tensor, priors: Tensor) -> tuple[Tensor, Tensor]:
        """Indices of objects and priors that match, for priors that come flattened and perhaps filtered."""
        levels, anchors, _ = self.anchor_sizes.shape
        shapes = self.anchor_sizes.flatten(0, 1)
        if ((shapes[:, None] - shapes).abs().amax(2) < 0.1).sum() > len(shapes):
            raise ValueError('Two anchors of prior_generator have the same shape, so a prior does not tell its level.')
        centres, sizes = centres_and_sizes(priors)
        error, shape = torch.cdist(sizes, shapes.to(sizes.device), p=1).min(dim=1)
        level, anchor = shape // anchors, shape % anchors
        cell = (centres - self.origins.to(sizes.device)[level]) / self.strides.to(sizes.device)[level] - 0.5
        if (error > 0.1).any() or ((cell - cell.round()).abs() > 0.05).any():
            raise ValueError("The head's priors are not those of the assigner's prior_generator. Give both one config.")
        cell = cell.round().long()

        # Priors that fill a rectangle show where the grid ends. Of others, some were dropped at the border:
        # an object there must not be clamped onto the next cell that is left, so their grid is taken as larger.
        index = (cell >= 0).all(1).nonzero().squeeze(1)
        level, anchor, cell = level[index], anchor[index], cell[index]
        grid = cell.new_ones(levels, 2).scatter_reduce_(0, level[:, None].expand(-1, 2), cell + 1, 'amax')
        grid += 2 * (level.bincount(minlength=levels) != anchors * grid.prod(1))[:, None]
        first = F.pad((anchors * grid.prod(1)).cumsum(0), (1, 0))

        def slot(level: Tensor, anchor: Tensor, y: Tensor, x: Tensor) -> Tensor:
            return first[level] + (y * grid[level, 0] + x) * anchors + anchor

        prior_at = index.new_full((int(first[-1]),), -1)
        prior_at[slot(level, anchor, cell[:, 1], cell[:, 0])] = index
        gt, *place = self.match(boxes, grid.flip(1).tolist())
        prior = prior_at[slot(*place)]
        return gt[prior >= 0], prior[prior >= 0]

    def log_unmatched(self, matched: Tensor, num_objects: int) -> None:
        """Puts the share of objects without a positive, so far, into the training log as `unmatched`."""
        was_early = self._seen < 500
        self._seen += num_objects
        self._unmatched += num_objects - int(matched.bincount().count_nonzero())
        share = self._unmatched / max(self._seen, 1)
        MessageHub.get_current_instance().update_scalar('train/unmatched', share)
        if was_early and self._seen >= 500 and share > 0.02:
            message = f'{share:.0%} of the objects fit no anchor and are learnt as background. Run `augfpn anchors`.'
            print_log(message, 'current', WARNING)
