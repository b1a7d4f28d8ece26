"""The confusion matrix, cut down to what a page can show."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..scoring import Evaluation
from ..scoring.mistakes import NOTHING

MOST_CLASSES = 20
MOST_MIX_UPS = 10


class Matrix(NamedTuple):
    """Objects go down and detections across. After the `names` comes nothing: false alarms, and misses.

    Attributes:
        left_out: How many classes share the last of the names.
        mix_ups: The commonest, as the object's class, the detection's and a count.
    """

    names: list[str]
    counts: list[list[int]]
    left_out: int
    mix_ups: list[tuple[str, str, int]]


def confusion_matrix(evaluation: Evaluation) -> Matrix:
    """Of many classes, those with the most mistakes get a row of their own."""
    confusion, classes = evaluation.mistakes.confusion, evaluation.classes
    mistakes = Counter[int]()
    for (true, named), count in confusion.items():
        for label in {true, named} - {NOTHING}:
            mistakes[label] += 0 if true == named else count
    shown = sorted(label for label, _ in mistakes.most_common(MOST_CLASSES))
    left_out = len(mistakes) - len(shown)
    names = [classes[label] for label in shown] + (['other classes'] if left_out else [])
    places = {label: place for place, label in enumerate(shown)} | {NOTHING: len(names)}
    counts = np.zeros((len(names) + 1, len(names) + 1), int)
    for (true, named), count in confusion.items():
        counts[places.get(true, len(shown)), places.get(named, len(shown))] += count
    mix_ups = [
        (classes[true], classes[named], count)
        for (true, named), count in confusion.most_common()
        if true != named and NOTHING not in (true, named)
    ]
    return Matrix(names, counts.tolist(), left_out, mix_ups[:MOST_MIX_UPS])
