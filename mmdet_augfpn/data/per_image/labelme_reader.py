"""labelme: a JSON file an image."""

import io
import math
import re
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
import PIL.Image
from pycocotools import mask as rle

from ..image_reader import MAX_PIXELS
from ..records import Annotation
from ..text_files import read_text
from .reader import ImageLabels, Reader, boxed, outlined

CIRCLE_CORNERS = 32
_NO_CLASSES = ('__ignore__', '_background_')  # labelme's own
_WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')
_FEWEST_POINTS = dict(rectangle=2, circle=2, mask=2, polygon=3, rotation=3, oriented_rectangle=3)


class _Shape(msgspec.Struct, gc=False):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: bytes | None = None  # a PNG file of the part inside the box


class _File(msgspec.Struct, rename='camel'):
    """`imageData`, a copy of the image, is skipped without being decoded."""

    shapes: list[_Shape]
    image_path: str | None = None
    image_width: int | None = None
    image_height: int | None = None


class LabelmeReader(Reader):
    title, suffix, marker = 'labelme', '.json', re.compile(rb'"image(Path|Data)"\s*:')

    def read(self, label: Path, image: Path) -> ImageLabels:
        file = _parse(label)
        width, height = file.image_width or 0, file.image_height or 0
        objects, notes = [], []
        groups: dict[tuple, list[list[float]]] = defaultdict(list)  # the polygons of one object
        first_places: dict[tuple, str] = {}
        for number, shape in enumerate(file.shapes, 1):
            name, kind, place = str(shape.label).strip(), shape.shape_type or 'polygon', f'{label.name}, shape {number}'
            if name in _NO_CLASSES:
                notes.append(f'shapes named {name} passed over')
            elif kind in _WITHOUT_AREA or len(shape.points) < _FEWEST_POINTS.get(kind, 0):
                notes.append('points and lines passed over')
            elif not name:
                raise ValueError(f'{label}: shape {number} has an empty label.')
            elif kind not in _FEWEST_POINTS:
                raise ValueError(f'{label}: shape {number} has the unknown type {kind!r:.40}.')
            elif kind == 'rectangle':
                objects.append(boxed(name, place, *_bounds(shape)))
            elif kind == 'mask':
                objects.append(_painted(shape, name, f'{label}: shape {number}', width, height))
            else:
                group = (name, number, None) if shape.group_id is None else (name, None, shape.group_id)
                first_places.setdefault(group, place)
                groups[group].append(_circle(shape) if kind == 'circle' else [v for xy in shape.points for v in xy])
        objects += [outlined(group[0], first_places[group], polygons) for group, polygons in groups.items()]
        return ImageLabels(objects, width, height, notes)

    @staticmethod
    def image_name(label: Path) -> str:
        return _parse(label).image_path or ''


def _bounds(shape: _Shape) -> tuple[float, float, float, float]:
    xs, ys = zip(*shape.points)
    return min(xs), min(ys), max(xs), max(ys)


def _circle(shape: _Shape) -> list[float]:
    """Its points are the centre and one on the rim."""
    (x, y), radius = shape.points[0], math.dist(*shape.points[:2])
    angles = [2 * math.pi * corner / CIRCLE_CORNERS for corner in range(CIRCLE_CORNERS)]
    return [value for angle in angles for value in (x + radius * math.cos(angle), y + radius * math.sin(angle))]


def _painted(shape: _Shape, name: str, place: str, width: int, height: int) -> Annotation:
    if not (min(width, height) > 0 and width * height <= MAX_PIXELS):
        raise ValueError(f'{place} is a mask in an image of {width}x{height}.')
    whole = PIL.Image.new('L', (width, height))
    left, top, _, _ = _bounds(shape)
    try:
        whole.paste(PIL.Image.open(io.BytesIO(shape.mask or b''), formats=['PNG']).convert('L'), (int(left), int(top)))
    except (OSError, OverflowError, SyntaxError, PIL.Image.DecompressionBombError):
        raise ValueError(f'{place} has a mask that cannot be read.') from None
    mask = rle.encode(np.asfortranarray(np.asarray(whole) > 0, np.uint8))
    segmentation = msgspec.Raw(msgspec.json.encode(dict(size=mask['size'], counts=mask['counts'].decode())))
    return Annotation('', name, place, rle.toBbox(mask).tolist(), float(rle.area(mask)), segmentation=segmentation)


def _parse(path: Path) -> _File:
    text = read_text(path)
    try:
        return msgspec.json.decode(text, type=_File, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f'{path} is not a valid labelme file: {error}.') from None
