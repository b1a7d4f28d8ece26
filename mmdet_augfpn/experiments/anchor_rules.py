"""How an assigner's rule matches objects to a set of anchors. Each object is taken alone, a few thousand at a time."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from mmdet.registry import TASK_UTILS
from torch import Tensor

from ..config.walking import type_of
from ..models.task_modules import YOLOv5CrossGridAssigner
from .anchor_fitting import side_fit

CHUNK = 2000
USUAL_IOU = 0.5


class Fit(NamedTuple):
    """For N objects: (N,) how well the best anchor fits, up to 1, and (N, L) the positives on each level."""

    best: Tensor
    positives: Tensor


class CrossGridRule:
    def __init__(self, assigner: Mapping) -> None:
        self.settings = {key: assigner[key] for key in ('ratio_thr', 'num_cells', 'anchor_match') if key in assigner}
        by_ratio = self.settings.get('anchor_match', 'ratio') == 'ratio'
        self.ratio_thr: float | None = self.settings.get('ratio_thr', 4.0) if by_ratio else None
        self.description = 'under the cross-grid rule. The fit is the worse ratio of the sides.'

    def fit(self, generator: Mapping, boxes: Tensor, side: int) -> Fit:
        """Of (N, 4) boxes in a square image, with the anchors of the config `generator`."""
        assigner = YOLOv5CrossGridAssigner(dict(generator), **self.settings)
        grids = [(_cells(side, y), _cells(side, x)) for x, y in assigner.strides.tolist()]
        best, positives = [], []
        for chunk in boxes.split(CHUNK):
            matches = assigner.match(chunk, grids)
            counts = torch.bincount(matches.gt * len(grids) + matches.level, minlength=len(chunk) * len(grids))
            positives.append(counts.view(len(chunk), len(grids)))
            best.append(side_fit(chunk[:, 2:] - chunk[:, :2], assigner.anchor_sizes.flatten(0, 1)))
        return Fit(torch.cat(best), torch.cat(positives))


class IouRule:
    """An anchor is positive where its IoU reaches a threshold. YOLOv3's rule looks only in the cell of the centre."""

    ratio_thr = None

    def __init__(self, assigner: Mapping) -> None:
        name = type_of(assigner) or 'assigner'
        self.threshold = assigner.get('pos_iou_thr', USUAL_IOU)
        self.own_cell_only = name == 'GridAssigner'
        if 'pos_iou_thr' not in assigner:
            self.description = f'at an IoU of {USUAL_IOU}, as a guide: this {name} has no fixed threshold.'
        else:
            self.description = f'under the rule of {name}: an IoU of {self.threshold}. The fit is the best IoU.'
            if assigner.get('match_low_quality', True):
                least = assigner.get('min_pos_iou', 0)
                self.description += f'\nAn object that fits none still gets its best anchor, from an IoU of {least}.'

    def fit(self, generator: Mapping, boxes: Tensor, side: int) -> Fit:
        """Of (N, 4) boxes in a square image, with the anchors of the config `generator`."""
        built = TASK_UTILS.build(dict(generator))
        best, positives = torch.zeros(len(boxes)), torch.zeros(len(boxes), built.num_levels, dtype=torch.long)
        for start in range(0, len(boxes), CHUNK):
            rows = slice(start, start + CHUNK)
            for level, (anchors, strides) in enumerate(zip(built.base_anchors, built.strides)):
                for anchor in anchors:
                    iou, count = self._slide(anchor, strides, boxes[rows], side)
                    best[rows] = torch.maximum(best[rows], iou)
                    positives[rows, level] += count
        return Fit(best, positives)

    def _slide(self, anchor: Tensor, strides: tuple[int, int], boxes: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """The best IoU and the number of positives, with one anchor at every cell.

        An intersection is the overlap along x times that along y, so no array is as large as the grid.
        """
        along_x, along_y = (self._overlaps(anchor[axis::2], strides[axis], boxes[:, axis::2], side) for axis in (0, 1))
        both_areas = (boxes[:, 2:] - boxes[:, :2]).prod(1) + (anchor[2:] - anchor[:2]).prod()
        largest = along_x.amax(1) * along_y.amax(1)
        least_intersection = both_areas * self.threshold / (1 + self.threshold)
        least_along_y = least_intersection[:, None] / along_x
        too_little = torch.searchsorted(along_y.sort(1).values, least_along_y)
        return largest / (both_areas - largest), (along_y.shape[1] - too_little).sum(1)

    def _overlaps(self, anchor: Tensor, stride: int, spans: Tensor, side: int) -> Tensor:
        """(N, cells): how far the anchor's span, at each cell of one axis, overlaps the (N, 2) spans."""
        shifts = torch.arange(_cells(side, stride)) * stride
        if self.own_cell_only:
            shifts = (spans.mean(1, keepdim=True) / stride).floor() * stride
        start, end = torch.maximum(anchor[0] + shifts, spans[:, :1]), torch.minimum(anchor[1] + shifts, spans[:, 1:])
        return (end - start).clamp(min=0)


def _cells(side: int, stride: float) -> int:
    return math.ceil(side / stride)
