"""COCO's precision and recall, equal to those of pycocotools' `COCOeval`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .instances import Detections, Objects, ranks, rows_by_key
from .matching import match, overlapping

COCO_DETECTIONS = 100
"""Of each class in each image, COCO's headline AP counts this many."""

RECALLS = np.linspace(0, 1, 101)
SIZES = {'all': (0, 1e10), 's': (0, 32**2), 'm': (32**2, 96**2), 'l': (96**2, 1e10)}
_FALSE_ALARM, _HIT, _IGNORED = range(3)


@dataclass(frozen=True)
class Curves:
    """NaN stands where a class has no object of a size.

    Attributes:
        thresholds: (T,) IoUs.
        precision: (classes, sizes, T, recalls), the best precision at that recall or beyond.
        recall: (classes, sizes, T), that of all detections together.
    """

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    def class_aps(self, iou: float | None = None, size: str = 'all') -> np.ndarray:
        """(classes,) average precisions, at one IoU or over all."""
        chosen = np.isclose(self.thresholds, iou) if iou else np.ones(len(self.thresholds), bool)
        if not chosen.any():
            return np.full(len(self.precision), np.nan)
        return self.precision[:, list(SIZES).index(size), chosen].mean(axis=(1, 2))

    def class_recalls(self, size: str = 'all') -> np.ndarray:
        return self.recall[:, list(SIZES).index(size)].mean(axis=1)


def mean_over_classes(values: np.ndarray) -> float:
    """Of those that have objects. As in COCO, -1 if none has."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else -1.0


def precision_curves(
    found: Detections, objects: Objects, classes: int, thresholds: Sequence[float], caps: Sequence[int]
) -> dict[int, Curves]:
    """The curves for each cap on the detections of one class in one image. `found` has the best first."""
    ious = np.asarray(thresholds, float)
    rank = ranks(found.groups())
    found, rank = found[rank < max(caps)], rank[rank < max(caps)]
    is_ignored = _is_other_size(objects.areas) | objects.is_crowd[:, None]
    outcomes = _outcomes(found, objects, np.minimum(ious, 1 - 1e-10), is_ignored)
    wanted = np.stack([np.bincount(objects.labels[~ignored], minlength=classes) for ignored in is_ignored.T], axis=1)

    curves, most = {}, rank.max(initial=0) + 1
    for cap in {min(cap, most) for cap in caps}:  # caps that leave nothing out have the same curves
        kept = np.flatnonzero(rank < cap)
        rows = rows_by_key(found.labels[kept])
        precision = np.full((classes, len(SIZES), len(ious), len(RECALLS)), np.nan)
        recall = np.full(precision.shape[:-1], np.nan)
        for label, size in np.argwhere(wanted):
            own = outcomes[size][:, kept[rows.get(label, [])]]
            precision[label, size], recall[label, size] = _curve(own, wanted[label, size])
        curves[cap] = Curves(ious, precision, recall)
    return {cap: curves[min(cap, most)] for cap in caps}


def _is_other_size(areas: np.ndarray) -> np.ndarray:
    """(N, sizes)"""
    smallest, largest = np.array(list(SIZES.values())).T
    return (areas[:, None] < smallest) | (areas[:, None] > largest)


def _outcomes(found: Detections, objects: Objects, thresholds: np.ndarray, is_ignored: np.ndarray) -> np.ndarray:
    """(sizes, T, detections). A detection that matches nothing counts against its own size only."""
    unmatched = np.where(_is_other_size(found.areas).T, _IGNORED, _FALSE_ALARM).astype(np.int8)
    outcomes = unmatched[:, None].repeat(len(thresholds), axis=1)
    pairs = overlapping(found, objects, thresholds.min())
    pair, size, level = np.nonzero(match(pairs, thresholds, is_ignored, objects.is_crowd))
    outcomes[size, level, pairs.found[pair]] = np.where(is_ignored[pairs.objects[pair], size], _IGNORED, _HIT)
    return outcomes


def _curve(outcomes: np.ndarray, objects: int) -> tuple[np.ndarray, np.ndarray]:
    """Precision (T, recalls) and the last recall (T,), from one class's outcomes (T, detections), best first.

    Precision rises only at a hit, so the hits alone decide the best one beyond each recall.
    """
    level, place = np.nonzero(outcomes == _HIT)
    earlier_hits = np.arange(len(level)) - np.searchsorted(level, level)
    counted = np.cumsum(outcomes != _IGNORED, axis=1, dtype=np.int32)[level, place]
    at_hits = np.zeros((len(outcomes), objects))
    at_hits[level, earlier_hits] = (earlier_hits + 1) / (counted + np.spacing(1))
    best_beyond = np.maximum.accumulate(at_hits[:, ::-1], axis=1)[:, ::-1]
    recall_at_hits = np.arange(1, objects + 1) / objects
    hits = np.bincount(level, minlength=len(outcomes))
    return best_beyond[:, np.searchsorted(recall_at_hits, RECALLS)], hits / objects
