"""COCO's greedy matching, on the pairs that overlap only, and for all images and thresholds at once."""

from typing import NamedTuple

import numpy as np
from pycocotools import mask as rle

from .instances import Detections, Objects, ranks, rows_by_key


class Pairs(NamedTuple):
    """(P,) rows of a detection and of an object, and their IoU.

    A detection's turn counts the better ones that compete with it. Those of one turn share no object.
    """

    found: np.ndarray
    objects: np.ndarray
    ious: np.ndarray
    turns: np.ndarray


def overlapping(found: Detections, objects: Objects, min_iou: float, by_class: bool = True) -> Pairs:
    """`found` has the best first. With a crowd region, the IoU is the share of the detection that lies inside it."""
    groups = found.groups(by_class)
    object_rows = rows_by_key(objects.groups(by_class))
    contenders = np.flatnonzero(np.isin(groups, list(object_rows)))
    parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for group, places in rows_by_key(groups[contenders]).items():
        rows, columns = contenders[places], object_rows[group]
        ious = rle.iou(_shapes(found, rows), _shapes(objects, columns), objects.is_crowd[columns].tolist())
        row, column = np.nonzero(ious >= min_iou)
        parts.append((rows[row], columns[column], ious[row, column]))
    rows, columns, ious = map(np.concatenate, zip(*parts))
    distinct, place = np.unique(rows, return_inverse=True)
    return Pairs(rows, columns, ious, ranks(groups[distinct])[place])


def _shapes(instances: Detections | Objects, rows: np.ndarray) -> np.ndarray | list[dict]:
    return instances.boxes[rows] if instances.masks is None else instances.masks[rows].tolist()


def match(pairs: Pairs, thresholds: np.ndarray, is_ignored: np.ndarray, is_crowd: np.ndarray) -> np.ndarray:
    """(P, S, T): whether each pair is a match, for each of S sets of ignored objects and T least IoUs.

    In its turn, a detection takes the free object that it overlaps most, and an ignored one only for want of another.
    Of equals, it takes the last. A crowd region is always free.

    Args:
        is_ignored: (objects, S).
        is_crowd: (objects,).
    """
    settings = is_ignored.shape[1], len(thresholds)
    is_match = np.zeros((len(pairs.ious), *settings), bool)
    is_free = np.ones((len(is_crowd), *settings), bool)
    least_liked_first = np.lexsort((pairs.objects, pairs.ious, pairs.found))
    for places in rows_by_key(pairs.turns[least_liked_first]).values():
        turn = least_liked_first[places]
        objects = pairs.objects[turn]
        is_possible = is_free[objects] & (pairs.ious[turn, None, None] >= thresholds)
        liking = 1 + np.arange(len(turn))[:, None] + len(turn) * ~is_ignored[objects]
        bids = is_possible * liking[..., None]
        _, starts, bidder = np.unique(pairs.found[turn], return_index=True, return_inverse=True)
        is_taken = is_possible & (bids == np.maximum.reduceat(bids, starts)[bidder])
        is_match[turn] = is_taken
        is_free[objects] &= ~is_taken | is_crowd[objects, None, None]
    return is_match
