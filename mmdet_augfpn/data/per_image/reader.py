"""What a reader of one image's label file is, and gives."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from ..records import Annotation
from ..text_files import read_bytes


class ImageLabels(msgspec.Struct, gc=False):
    """The objects are in pixels, and have their class's name as their `category_id`.

    The size is 0 where the file does not say. The summary counts how often each of the `notes` comes up.
    """

    objects: list[Annotation]
    width: float = 0
    height: float = 0
    notes: Sequence[str] = ()


class Reader(ABC):
    """Reads one format in the folder `root`, which holds `files`.

    Attributes:
        marker: Is found in the files of this format, and not in others with that `suffix`.
        images_come_first: An image without a label file has no objects, and a label file without an image is litter.
            Otherwise the first was not labelled, and the second is an error.
    """

    title: ClassVar[str]
    suffix: ClassVar[str]
    marker: ClassVar[re.Pattern[bytes]]
    images_come_first: ClassVar[bool] = False

    def __init__(self, root: Path, files: list[str], yaml: Path | None) -> None:
        self.root = root

    @abstractmethod
    def read(self, label: Path, image: Path) -> ImageLabels:
        """Raises a ValueError that names the file and the place in it."""

    def declared_classes(self) -> list[str]:
        """Those that are listed for the files read so far, in their order."""
        return []

    @staticmethod
    def image_name(label: Path) -> str:
        """What the label file calls its image, which may be out of date."""
        return ''

    @classmethod
    def recognises(cls, file: Path) -> bool:
        try:
            return bool(cls.marker.search(read_bytes(file).replace(b'\0', b'')))  # the zeros of UTF-16
        except (ValueError, OSError):
            return False


def boxed(name: str, place: str, left: float, top: float, right: float, bottom: float) -> Annotation:
    """An object of the class `name`. Its `place` in the label file is for messages."""
    width, height = right - left, bottom - top
    return Annotation('', name, place, [left, top, width, height], area=width * height)


def outlined(name: str, place: str, polygons: list[list[float]]) -> Annotation:
    """An object with a mask. Each polygon is x1, y1, x2, y2 and so on."""
    xs = [x for polygon in polygons for x in polygon[0::2]]
    ys = [y for polygon in polygons for y in polygon[1::2]]
    annotation = boxed(name, place, min(xs), min(ys), max(xs), max(ys))
    annotation.area = sum(map(_area, polygons))
    annotation.segmentation = msgspec.Raw(msgspec.json.encode(polygons))
    return annotation


def _area(polygon: list[float]) -> float:
    """By the shoelace formula."""
    xs, ys = polygon[0::2], polygon[1::2]
    return abs(sum(xs[i - 1] * ys[i] - xs[i] * ys[i - 1] for i in range(len(xs)))) / 2
