"""The images on which a detector does worst."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..pictures.pixels import viewable
from ..scoring import Evaluation

COUNT = 6
LONGEST_SIDE = 560
MOST_BOXES = 300
"""Of each kind in an image."""
Reader = Callable[[Path], dict]


class Box(NamedTuple):
    kind: str
    """'hit', 'miss' or 'alarm'."""
    text: str
    place: list[float]
    """x, y, width and height in the thumbnail."""


class Example(NamedTuple):
    name: str
    jpeg: str
    """In base 64."""
    width: int
    height: int
    boxes: list[Box]
    missed: int
    false_alarms: int


def worst_images(evaluation: Evaluation, read: Reader) -> dict[str, list[Example]]:
    """By the kind of box: those with the most misses, and those whose false alarms add up to the highest score."""
    mistakes, count = evaluation.mistakes, len(evaluation.files)
    missed, alarms = mistakes.objects[~mistakes.is_found], mistakes.found[~mistakes.is_hit]
    was_run = np.array([file is not None for file in evaluation.files], bool)
    badness = dict(
        miss=was_run * np.bincount(missed.images, minlength=count),
        alarm=was_run * np.bincount(alarms.images, alarms.scores, minlength=count),
    )
    return {kind: list(_examples(evaluation, values, read)) for kind, values in badness.items()}


def _examples(evaluation: Evaluation, badness: np.ndarray, read: Reader) -> Iterator[Example]:
    for image in np.argsort(-badness, kind='stable')[: min(COUNT, np.count_nonzero(badness))]:
        path = Path(evaluation.files[image])
        try:
            pixels = viewable(read(path)['img'])
        except ValueError:  # it has gone since it was scored, or lies in a remote store
            continue
        scale = LONGEST_SIDE / max(pixels.shape[:2])
        height, width = (max(1, round(scale * side)) for side in pixels.shape[:2])
        if scale < 1:
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode('.jpg', pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
        hits, missed, alarms = _boxes(evaluation, image, scale)
        boxes = [*hits[:MOST_BOXES], *missed[:MOST_BOXES], *alarms[:MOST_BOXES]]
        yield Example(path.name, b64encode(jpeg).decode(), width, height, boxes, len(missed), len(alarms))


def _boxes(evaluation: Evaluation, image: int, scale: float) -> tuple[list[Box], list[Box], list[Box]]:
    """Hits, misses and false alarms."""
    mistakes, names = evaluation.mistakes, evaluation.classes

    def box(kind: str, text: str, place: np.ndarray) -> Box:
        return Box(kind, text, (scale * place).round(1).tolist())

    def detections(kind: str, is_of_kind: np.ndarray) -> list[Box]:
        found = mistakes.found[is_of_kind & (mistakes.found.images == image)]
        rows = zip(found.labels, found.scores, found.boxes)
        return [box(kind, f'{names[label]} {score:.2f}', place) for label, score, place in rows]

    missed = mistakes.objects[~mistakes.is_found & (mistakes.objects.images == image)]
    misses = [box('miss', names[label], place) for label, place in zip(missed.labels, missed.boxes)]
    return detections('hit', mistakes.is_hit), misses, detections('alarm', ~mistakes.is_hit)
