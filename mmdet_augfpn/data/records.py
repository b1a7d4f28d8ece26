"""The records of a COCO file. Numbers may be written as strings; unknown fields are dropped."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, field

Id = int | str
T = TypeVar('T')
NO_MASK = Raw(b'null')


class Image(Struct, gc=False, omit_defaults=True):
    id: Id
    file_name: str = ''
    width: Any = None  # a number, once `read_coco` has seen it
    height: Any = None
    coco_url: str | None = None  # LVIS names its images only here
    source_id: Id | None = None  # in the canonical form, the id that the user's file gave


class Annotation(Struct, gc=False, omit_defaults=True):
    image_id: Id
    category_id: Id
    id: Id | None = None
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: bool | int | None = None
    ignore: bool | int | None = 0
    segmentation: Raw = NO_MASK  # left as JSON text: polygons are most of a file, and are mostly only copied


class Category(Struct, omit_defaults=True):
    id: Id
    name: str | int
    supercategory: Any = None
    source_id: Id | None = None


class Coco(Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] = field(default_factory=list)


def read_text(path: Path) -> str:
    raw = path.read_bytes()
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not Unicode text ({error}). Save it as UTF-8.') from None


def parse(text: str, path: Path, kind: type[T]) -> T:
    if 'NaN' in text:  # Python writes it, though JSON has no such value
        text = re.sub(r'("(?:[^"\\]|\\.)*")|NaN', lambda found: found[1] or 'null', text)
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except msgspec.DecodeError as error:
        raise ValueError(f'{path} is not a valid COCO file: {error}.') from None


def read_coco(path: Path) -> Coco:
    coco = parse(read_text(path), path, Coco)
    for image in coco.images:
        try:
            image.width, image.height = float(image.width or 0), float(image.height or 0)
        except (TypeError, ValueError):
            raise ValueError(f'{path}: image {image.id} has the size {image.width!r} by {image.height!r}.') from None
    return coco
