"""All objects, or all detections, of a data set: one row each."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

Rows = TypeVar('Rows', bound='Instances')


@dataclass(frozen=True)
class Instances:
    """
    Attributes:
        images, labels: (N,) places in the data set's lists of images and of classes.
        boxes: (N, 4) x, y, width and height in pixels, as float64.
        masks: (N,) COCO's run-length dicts, if masks are what is scored.
        areas: (N,) in pixels. They decide what is small, medium or large.
    """

    images: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray
    masks: np.ndarray | None
    areas: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self: Rows, rows: np.ndarray) -> Rows:
        return replace(self, **{name: column[rows] for name, column in vars(self).items() if column is not None})

    def groups(self, by_class: bool = True) -> np.ndarray:
        """(N,) keys, equal for the instances that share an image and, if asked, a class."""
        return self.images << 32 | self.labels if by_class else self.images


@dataclass(frozen=True)
class Objects(Instances):
    is_crowd: np.ndarray


@dataclass(frozen=True)
class Detections(Instances):
    scores: np.ndarray

    def best_first(self) -> 'Detections':
        """Equal scores go by image, and then stay in their order, as in pycocotools."""
        return self[np.lexsort((self.images, -self.scores))]


def rows_by_key(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The rows that have each key, in their order."""
    order = np.argsort(keys, kind='stable')
    distinct, starts = np.unique(keys[order], return_index=True)
    ends = [*starts[1:].tolist(), len(keys)]
    return {key: order[start:end] for key, start, end in zip(distinct.tolist(), starts.tolist(), ends)}


def ranks(keys: np.ndarray) -> np.ndarray:
    """(N,) how many earlier rows have the same key."""
    order = np.argsort(keys, kind='stable')
    sorted_keys = keys[order]
    earlier = np.empty(len(keys), int)
    earlier[order] = np.arange(len(keys)) - np.searchsorted(sorted_keys, sorted_keys)
    return earlier
