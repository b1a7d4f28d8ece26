"""The sizes and counts in a canonical annotation file."""

from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np


class Statistics(NamedTuple):
    """Crowd regions are left out.

    Attributes:
        long_sides: (images,) in pixels.
        objects: (images,) in each image.
        sizes: (objects, 2) widths and heights, as shares of their image's longer side.
        labels: (objects,) the id of each one's class.
    """

    long_sides: np.ndarray
    objects: np.ndarray
    sizes: np.ndarray
    labels: np.ndarray


class _Image(msgspec.Struct):
    id: int
    width: float
    height: float


class _Object(msgspec.Struct):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: int | bool = 0


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]


def read_statistics(path: str | Path) -> Statistics:
    file = msgspec.json.decode(Path(path).read_bytes(), type=_File)
    rows = {image.id: row for row, image in enumerate(file.images)}
    long_sides = np.array([max(image.width, image.height) for image in file.images])
    objects = [one for one in file.annotations if not one.iscrowd]
    owners = np.array([rows[one.image_id] for one in objects], dtype=int)
    sizes = np.array([one.bbox[2:] for one in objects]).reshape(-1, 2) / long_sides[owners, None]
    labels = np.array([one.category_id for one in objects])
    return Statistics(long_sides, np.bincount(owners, minlength=len(rows)), sizes, labels)
