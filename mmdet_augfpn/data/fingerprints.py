"""Recognises the images that a model was trained on by their bytes, whatever they are called now.

An image's *mark* is a short hash of its file. A model keeps only the lowest marks of its training set. That is a fair
sample, and it decides for every image whose mark is no higher than the last of them.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

KEPT = 256
_DIGITS = 10


class Overlap(NamedTuple):
    trained: int
    checked: int

    @property
    def is_most(self) -> bool:
        return 2 * self.trained > self.checked


def mark_of(file: str | Path) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:_DIGITS]


def joined(marks: Iterable[str]) -> str:
    """Lowest first, each once."""
    return ''.join(sorted(set(marks)))


def sample_of(*sets: str) -> str:
    """Of all these marks together. Short enough for a config."""
    return joined(mark for marks in sets for mark in _split(marks[: KEPT * _DIGITS]))[: KEPT * _DIGITS]


def overlap(marks: str, sample: str) -> Overlap:
    """How many of the `marks` are in the training set of which `sample` was taken."""
    kept, checked = _split(sample), _split(marks)
    if len(kept) == KEPT:
        checked = [mark for mark in checked if mark <= kept[-1]]
    return Overlap(len(set(kept).intersection(checked)), len(checked))


def _split(marks: str) -> list[str]:
    return [marks[start : start + _DIGITS] for start in range(0, len(marks), _DIGITS)]
