"""The cross-grid rule, as an assigner for our head and for stock ones."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models.task_modules import AnchorGenerator, AssignResult, BaseAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import box_iou, centres_and_sizes, constant
from ..padded import PaddedBatch, padded_crowds, sizes_of
from .anchor_grid import AnchorGrid
from .cross_grid_coder import YOLOv5CrossGridCoder
from .cross_grid_rule import Cells, anchor_of_best_iou, anchors_within_ratio, nearest_cells
from .crowds import centred_in_crowds
from .prior_grid import OTHER_PRIORS, SIZE_TOLERANCE, PriorGrid
from .shared_priors import best_objects
from .unmatched_share import UnmatchedShare


class Matches(NamedTuple):
    """Equally long index tensors: object `gt` activates `anchor` in cell (`y`, `x`) of `level`."""

    gt: Tensor
    level: Tensor
    anchor: Tensor
    y: Tensor
    x: Tensor


class Candidates(NamedTuple):
    """Every pair that N objects could form with the A anchors in their K cells on each of L levels."""

    matched: Tensor
    """(L, A, K, N): the pairs that the rule makes. The others hold places within the grid all the same."""
    prior: Tensor
    """(L, A, K, N): the index among an image's priors, which are in the order level, y, x, anchor."""
    x: Tensor
    """(L, 1, K, N): the cell's column."""
    y: Tensor
    """(L, 1, K, N): its row."""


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
        warn_unmatched: Training warns if a larger share of the objects fits no anchor.
    """

    def __init__(
        self,
        prior_generator: dict,
        ratio_thr: float = 4.0,
        num_cells: int = 3,
        anchor_match: str = 'ratio',
        bbox_coder: dict | None = None,
        warn_unmatched: float = 0.02,
    ) -> None:
        if num_cells not in (1, 3, 4):
            raise ValueError(f'num_cells must be 1, 3 or 4, not {num_cells!r}.')
        if anchor_match not in ('ratio', 'best_iou'):
            raise ValueError(f"anchor_match must be 'ratio' or 'best_iou', not {anchor_match!r}.")
        if ratio_thr <= 1:
            raise ValueError(f'ratio_thr must be above 1, or no anchor can fit; got {ratio_thr}.')
        self.ratio_thr, self.num_cells, self.anchor_match = ratio_thr, num_cells, anchor_match
        self.unmatched = UnmatchedShare(warn_unmatched)
        self.has_our_coder = bool(bbox_coder) and isinstance(TASK_UTILS.build(bbox_coder), YOLOv5CrossGridCoder)

        generator = TASK_UTILS.build(prior_generator)
        if len(set(generator.num_base_priors)) > 1:
            raise ValueError(f'Every level needs as many anchors as the others, not {generator.num_base_priors}.')
        self._base_anchors = torch.cat(generator.base_anchors)
        centres, self.anchor_sizes = centres_and_sizes(torch.stack(generator.base_anchors))  # (L, A, 2)
        self.strides = torch.tensor(generator.strides, dtype=torch.float32)  # (L, 2)
        # A cell is centred on its anchors. `AnchorGenerator` puts those on the corners of the feature map's cells.
        self.origins = centres[:, 0] - self.strides / 2

    def fits(self, sizes: Tensor) -> Tensor:
        """(L, A, N): which anchors suit each of the (N, 2) widths and heights."""
        anchor_sizes = _kept_on(sizes.device, self.anchor_sizes)
        if self.anchor_match == 'ratio':
            return anchors_within_ratio(sizes, anchor_sizes, self.ratio_thr)
        return anchor_of_best_iou(sizes, anchor_sizes)

    def match(self, gt_bboxes: Tensor, featmap_sizes: Sequence[tuple[int, int]]) -> Matches:
        """All pairs of object and prior, sorted by level, also where objects share a prior. On a GPU the host waits.

        Args:
            gt_bboxes: (N, 4) boxes of x1, y1, x2, y2; those of a whole batch can be concatenated.
            featmap_sizes: (H, W) of each level.
        """
        fits, cells = self._fits_and_cells(gt_bboxes, featmap_sizes)
        level, anchor, slot = (fits[:, :, None] & cells.exists[:, None]).flatten(2).nonzero(as_tuple=True)
        place = level * (self.num_cells * len(gt_bboxes)) + slot  # among the (L, K, N) cells
        y, x = (axis.flatten().index_select(0, place) for axis in (cells.y, cells.x))
        return Matches(slot % len(gt_bboxes), level, anchor, y, x)

    def candidates(
        self, gt_bboxes: Tensor, featmap_sizes: Sequence[tuple[int, int]], pad_shapes: Tensor | None = None
    ) -> Candidates:
        """`match` in fixed shapes, and so without a wait. Boxes of zeros, which pad a batch, match nothing.

        With (N, 2) `pad_shapes`, the grid of each object ends at that height and width, in pixels.
        """
        fits, cells = self._fits_and_cells(gt_bboxes, featmap_sizes, pad_shapes)
        num_anchors, device = fits.shape[1], fits.device
        first_cells = accumulate((height * width for height, width in featmap_sizes), initial=0)
        layout = tuple((first, width) for first, (_, width) in zip(first_cells, featmap_sizes))
        first_cell, width = constant(layout, torch.long, device).T[:, :, None, None]
        cell = first_cell + cells.y * width + cells.x
        anchor = constant(tuple(range(num_anchors)), torch.long, device)[:, None, None]
        prior = torch.add(anchor, cell[:, None], alpha=num_anchors)
        return Candidates(fits[:, :, None] & cells.exists[:, None], prior, cells.x[:, None], cells.y[:, None])

    def _fits_and_cells(
        self, boxes: Tensor, featmap_sizes: Sequence[tuple[int, int]], pad_shapes: Tensor | None = None
    ) -> tuple[Tensor, Cells]:
        if len(featmap_sizes) != len(self.strides):
            raise ValueError(
                f'Got {len(featmap_sizes)} feature maps, but prior_generator has {len(self.strides)} levels.'
            )
        centres, sizes = centres_and_sizes(boxes.float())
        origins, strides = (_kept_on(boxes.device, pairs)[..., None] for pairs in (self.origins, self.strides))
        last_cell = constant(tuple((w - 1, h - 1) for h, w in featmap_sizes), torch.float32, boxes.device)[..., None]
        if pad_shapes is not None:
            last_cell = last_cell.minimum((pad_shapes.T.flip(0) / strides).ceil() - 1)
        return self.fits(sizes), nearest_cells((centres.T.contiguous() - origins) / strides, last_cell, self.num_cells)

    def assign_grid(self, grid: AnchorGrid, batch: PaddedBatch, allowed: Tensor) -> Tensor:
        """`assign` for a whole batch, in a head that knows its grid: (B, N) `gt_inds` of the `allowed` anchors."""
        objects, (images, rows) = batch.objects, batch.objects.valid.shape
        boxes, anchors, device = objects.boxes.flatten(0, 1).float(), grid.anchors, allowed.device
        pad_shapes = sizes_of(batch.samples, device, 'pad_shape')[:, None].expand(-1, rows, -1).flatten(0, 1)
        pairs = self.candidates(boxes, grid.featmap_sizes, pad_shapes)
        gt = torch.arange(len(boxes), device=device)
        prior_of_batch = pairs.prior + gt // rows * len(anchors)
        matched = pairs.matched & allowed.flatten()[prior_of_batch]
        self.unmatched.log(matched.flatten(0, 2).any(dim=0), sum(objects.counts))

        iou = torch.where(matched, box_iou(boxes[None, None, None], anchors[pairs.prior]), -1)
        winner, _ = best_objects(gt, prior_of_batch, iou, boxes, objects.labels.flatten(), allowed.numel())
        winner = winner.view(images, -1)
        is_background = allowed
        if batch.crowds is not None:
            is_background = allowed & ~centred_in_crowds(centres_and_sizes(anchors)[0], batch.crowds)
        first_object = torch.arange(0, len(boxes), rows, device=device)[:, None]
        return torch.where(winner > 0, winner - first_object, is_background.long() - 1)

    def check_anchors_of(self, generator: AnchorGenerator) -> None:
        """Raises unless a head's `generator` makes the anchors of `prior_generator`."""
        theirs, ours = torch.cat(generator.base_anchors), self._base_anchors
        if list(generator.strides) != list(map(tuple, self.strides.tolist())) or not _are_close(theirs, ours):
            raise ValueError(OTHER_PRIORS)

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
        self.unmatched.log(gt.bincount() > 0, len(boxes))

        iou = box_iou(boxes[gt], priors[prior])
        gt_inds, best_iou = best_objects(gt, prior, iou, boxes, gt_instances.labels, len(priors))
        labels = F.pad(gt_instances.labels, (1, 0), value=-1)[gt_inds]
        if crowds := padded_crowds([gt_instances_ignore], priors.device):
            (in_crowd,) = centred_in_crowds(centres_and_sizes(priors)[0], crowds)
            gt_inds = gt_inds.masked_fill(in_crowd & (gt_inds == 0), -1)
        return AssignResult(len(boxes), gt_inds, best_iou, labels)


def _kept_on(device: torch.device, values: Tensor) -> Tensor:
    return constant(tuple(values.flatten().tolist()), values.dtype, device).view(values.shape)


def _are_close(anchors: Tensor, others: Tensor) -> bool:
    return anchors.shape == others.shape and torch.allclose(anchors, others, rtol=0, atol=SIZE_TOLERANCE)
