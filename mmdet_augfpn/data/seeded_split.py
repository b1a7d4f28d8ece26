"""Which images to validate on, where the data has no validation file."""

import hashlib
import random
from collections.abc import Iterable
from pathlib import Path

VAL_SHARE = 0.2
NONE_HELD = 'none'  # describes the split of a model that was validated on other images
_DIGITS = 10  # of a path's hash


def hold_out(files: Iterable[str], earlier: str | None, source: Path) -> set[str]:
    """Those of the `earlier` split, as `describe` gave it, that are still there; without any, a seeded share.

    It goes by the files' paths, so the order of the records does not matter.
    """
    ordered = sorted(files)
    if len(ordered) < 2:
        raise ValueError(f'{source} has one image, which cannot be split into train and val.')
    if held := _still_held(ordered, earlier or ''):
        return held
    return set(random.Random(0).sample(ordered, max(1, round(len(ordered) * VAL_SHARE))))


def is_test_set(files: Iterable[str], earlier: str | None) -> bool:
    """Whether a folder without a split is to be scored whole: the model is known to have held out none of it."""
    return bool(earlier and not _still_held(files, earlier))


def _still_held(files: Iterable[str], earlier: str) -> set[str]:
    hashes = {earlier[start : start + _DIGITS] for start in range(0, len(earlier), _DIGITS)}
    return {file for file in files if _hash(file) in hashes}


def describe(held: Iterable[str]) -> str:
    """Short enough for a config."""
    return ''.join(sorted(map(_hash, held)))


def _hash(file: str) -> str:
    return hashlib.sha256(file.encode(errors='replace')).hexdigest()[:_DIGITS]
