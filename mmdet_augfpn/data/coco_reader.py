"""Reads a COCO file into records. Numbers may be written as strings; unknown fields are dropped."""

import json
import math
import mmap
import re
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct, field

from .records import Annotation, Category, Coco, Id, Image
from .text_files import read_text

MAX_FILE_BYTES = 8 * 2**30
_IMAGES_KEY = re.compile(rb'"\0{0,3}i\0{0,3}m\0{0,3}a\0{0,3}g\0{0,3}e\0{0,3}s\0{0,3}"')  # in UTF-8, 16 or 32
T = TypeVar('T')


class _WrittenImage(Struct, gc=False):
    id: Id
    file_name: str | None = None
    coco_url: str | None = None  # LVIS names its images only here
    width: float | str | None = None
    height: float | str | None = None


class _WrittenFile(Struct):
    images: list[_WrittenImage]
    categories: list[Category]
    annotations: list[Annotation] = field(default_factory=list)


def read_coco(path: Path) -> Coco:
    written = _parse(read_text(path, MAX_FILE_BYTES), path, _WrittenFile)
    return Coco([_image(record, path) for record in written.images], written.categories, written.annotations)


def mentions_images(path: Path) -> bool:
    """A quick look for COCO's first key, which holds no file in memory."""
    if not path.stat().st_size:
        return False
    with path.open('rb') as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(_IMAGES_KEY.search(content))


def is_labelled_coco(path: Path) -> bool:
    """False for predictions, captions and an unlabelled test set. Raises a ValueError if the file is no JSON."""
    text = read_text(path, MAX_FILE_BYTES)
    if re.match(r'\s*\[', text):
        return False
    parts = _parse(text, path, dict[str, Raw])
    has_annotations = re.match(rb'\[\s*\{', memoryview(parts.get('annotations', b'')))
    return bool(has_annotations) and {'images', 'categories'} <= parts.keys()


def _image(record: _WrittenImage, path: Path) -> Image:
    try:
        width, height = float(record.width or 0), float(record.height or 0)
    except ValueError:
        width = height = math.nan
    if not (0 <= width < math.inf and 0 <= height < math.inf):
        raise ValueError(f'{path}: image {record.id} has the size {record.width!r} by {record.height!r}.')
    return Image(record.id, record.file_name or record.coco_url or '', width, height)


def _parse(text: str, path: Path, kind: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(text, type=kind, strict=False)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:  # Python writes NaN and Infinity, which JSON lacks and only Python reads
            plain = json.dumps(json.loads(text, parse_constant=lambda name: None))
            return msgspec.json.decode(plain, type=kind, strict=False)
    except RecursionError:
        raise ValueError(f'{path} is not a valid COCO file: it is nested hundreds of levels deep.') from None
    except (msgspec.DecodeError, ValueError) as error:
        raise ValueError(f'{path} is not a valid COCO file: {error}.') from None
