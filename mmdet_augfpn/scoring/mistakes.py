"""What a detector gets wrong at the score threshold that serves it best."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from .instances import Detections, Objects
from .matching import match, overlapping

MIN_IOU = 0.5
THRESHOLDS = np.arange(1001) / 1000
NOTHING = -1
"""In place of a label: the object that a false alarm has, and the detection that a miss has."""


@dataclass(frozen=True)
class Mistakes:
    """A hit overlaps a free object of its class by `MIN_IOU`. Crowd regions and their detections are left out.

    Attributes:
        precision, recall, f1: Over all objects, at each of `THRESHOLDS`. Precision is NaN where nothing is left.
        min_score: The threshold of best F1; None if there is no hit at any.
        found, is_hit: The detections that reach it, or all if it is None.
        objects, is_found: The objects.
        confusion: Counts by (the object's label, the detection's label).
    """

    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    min_score: float | None
    found: Detections
    is_hit: np.ndarray
    objects: Objects
    is_found: np.ndarray
    confusion: Counter[tuple[int, int]]


def find_mistakes(found: Detections, objects: Objects) -> Mistakes:
    """`found` has the best first."""
    partners = _partners(found, objects, by_class=True)
    counts = ~np.isin(partners, np.flatnonzero(objects.is_crowd))
    found, partners = found[counts], partners[counts]
    hits, reported = _reaching(found.scores[partners != NOTHING]), _reaching(found.scores)
    wanted = np.count_nonzero(~objects.is_crowd)
    f1 = 2 * hits / np.maximum(reported + wanted, 1)
    best = THRESHOLDS[f1 == f1.max()]
    min_score = float(best[len(best) // 2]) if hits.any() else None  # of equals, the one farthest from a worse one

    is_kept = found.scores >= (min_score or 0)
    found, is_hit = found[is_kept], partners[is_kept] != NOTHING
    is_found = np.isin(np.arange(len(objects)), partners[is_kept])[~objects.is_crowd]
    objects = objects[~objects.is_crowd]
    confusion = Counter((label, label) for label in found.labels[is_hit].tolist())
    confusion.update(_confused(found[~is_hit], objects[~is_found]))
    precision = np.where(reported, hits / np.maximum(reported, 1), np.nan)
    return Mistakes(precision, hits / max(wanted, 1), f1, min_score, found, is_hit, objects, is_found, confusion)


def _reaching(scores: np.ndarray) -> np.ndarray:
    """How many of the scores reach each of `THRESHOLDS`."""
    return len(scores) - np.searchsorted(np.sort(scores), THRESHOLDS)


def _partners(found: Detections, objects: Objects, by_class: bool) -> np.ndarray:
    """(detections,) the row of the object that each takes, or `NOTHING`."""
    pairs = overlapping(found, objects, MIN_IOU, by_class)
    is_match = match(pairs, np.array([MIN_IOU]), objects.is_crowd[:, None], objects.is_crowd)[:, 0, 0]
    partners = np.full(len(found), NOTHING)
    partners[pairs.found[is_match]] = pairs.objects[is_match]
    return partners


def _confused(false_alarms: Detections, missed: Objects) -> list[tuple[int, int]]:
    """A false alarm on a missed object is one mistake: it has named the wrong class."""
    partners = _partners(false_alarms, missed, by_class=False)
    true_labels = np.append(missed.labels, NOTHING)[partners]
    overlooked = missed.labels[~np.isin(np.arange(len(missed)), partners)]
    named = zip(true_labels.tolist(), false_alarms.labels.tolist())
    return [*named, *((label, NOTHING) for label in overlooked.tolist())]
