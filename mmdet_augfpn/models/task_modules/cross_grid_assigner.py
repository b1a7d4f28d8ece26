"""The cross-grid rule, as an assigner for our head and for stock ones."""

from collections.abc import Sequence
from logging import WARNING
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from mmengine import MessageHub, print_log
from mmengine.structures import InstanceData
from torch import Tensor

from .cross_grid_coder import YOLOv5CrossGridCoder, centres_and_sizes
from .cross_grid_rule import Matches, anchor_of_best_iou, anchors_within_ratio, cross_grid_matches
from .crowds import in_crowds
from .prior_grid import PriorGrid

WARN_AFTER_OBJECTS, WARN_ABOVE_SHARE = 500, 0.02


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
        anchor_sizes = self.anchor_sizes.to(sizes.device)
        if self.anchor_match == 'ratio':
            return anchors_within_ratio(sizes, anchor_sizes, self.ratio_thr)
        return anchor_of_best_iou(sizes, anchor_sizes)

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
        origins, strides = self.origins.to(centres.device)[..., None], self.strides.to(centres.device)[..., None]
        centres_in_cells = (centres.T.contiguous() - origins) / strides
        last_cell = centres.new_tensor([[[width - 1], [height - 1]] for height, width in featmap_sizes])
        return cross_grid_matches(self.fits(sizes), centres_in_cells, last_cell, self.num_cells)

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
        priors, boxes = get_box_tensor(pred_instances.priors).float(), get_box_tensor(gt_instances.bboxes).float()
        grid = PriorGrid(priors, self.anchor_sizes, self.origins, self.strides)
        gt, *place = self.match(boxes, grid.featmap_sizes)
        prior = grid.find(*place)
        was_passed = prior >= 0
        gt, prior = gt[was_passed], prior[was_passed]
        self.log_unmatched(gt, len(boxes))

        gt_inds, best_iou = _best_object_of_each_prior(gt, prior, boxes, gt_instances.labels, priors)
        labels = F.pad(gt_instances.labels, (1, 0), value=-1)[gt_inds]
        if gt_instances_ignore is not None and len(gt_instances_ignore):
            in_crowd = in_crowds(centres_and_sizes(priors)[0], get_box_tensor(gt_instances_ignore.bboxes))
            gt_inds = gt_inds.masked_fill(in_crowd & (gt_inds == 0), -1)
        return AssignResult(len(boxes), gt_inds, best_iou, labels)

    def log_unmatched(self, matched: Tensor, num_objects: int) -> None:
        """Puts the share of objects without a positive, so far, into the training log as `unmatched`."""
        was_early = self._seen < WARN_AFTER_OBJECTS
        self._seen += num_objects
        self._unmatched += num_objects - int(matched.bincount().count_nonzero())
        share = self._unmatched / max(self._seen, 1)
        MessageHub.get_current_instance().update_scalar('train/unmatched', share)
        if was_early and self._seen >= WARN_AFTER_OBJECTS and share > WARN_ABOVE_SHARE:
            message = f'{share:.0%} of the objects fit no anchor and are learnt as background. Run `augfpn anchors`.'
            print_log(message, 'current', WARNING)


def _best_object_of_each_prior(
    gt: Tensor, prior: Tensor, boxes: Tensor, labels: Tensor, priors: Tensor
) -> tuple[Tensor, Tensor]:
    """Of the pairs (`gt`, `prior`), for each prior: its object of best IoU, counted from 1 or else 0; and that IoU."""
    iou = bbox_overlaps(boxes[gt], priors[prior], is_aligned=True)
    best_iou = iou.new_zeros(len(priors)).scatter_reduce_(0, prior, iou, 'amax')

    # Among equals the object of the highest rank wins. Ranks go by value, so the order of the objects does not matter.
    gt_by_rank = _sorted_by_value(boxes, labels)
    rank = gt_by_rank.argsort()
    bid = torch.where(iou == best_iou[prior], rank[gt], -1)
    winning_rank = prior.new_full((len(priors),), -1).scatter_reduce_(0, prior, bid, 'amax')
    gt_inds_by_rank = F.pad(gt_by_rank + 1, (0, 1))  # and 0 for the rank -1
    return gt_inds_by_rank[winning_rank], best_iou


def _sorted_by_value(boxes: Tensor, labels: Tensor) -> Tensor:
    """The objects' indices, sorted by their coordinates and then by their labels."""
    order = torch.arange(len(boxes), device=boxes.device)
    for key in (labels, *boxes.T):  # the least significant first
        order = order[key[order].argsort(stable=True)]
    return order
