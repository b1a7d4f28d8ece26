"""An annotation's `segmentation`, as JSON text."""

from itertools import chain
from typing import Literal

import msgspec
from msgspec import Raw
from pycocotools import mask as rle

from .records import NOTHING, Image

MAX_COORDINATE = 1e6  # drawing a polygon takes memory in proportion to its outline

_DIGITS_AS_ZEROS = bytes.maketrans(b'123456789[', b'000000000,')
_decode = msgspec.json.Decoder(list[list[float | list[float]] | float] | dict | Literal[''] | None, strict=False).decode


def clean_mask(raw: Raw, image: Image) -> Raw:
    """A list of flat polygons, an RLE of the image's size, or `NOTHING`."""
    if raw is NOTHING or _is_one_good_polygon(bytes(raw)):
        return raw
    try:
        mask = _decode(raw)
    except msgspec.DecodeError as error:
        raise ValueError(f'has a segmentation that is neither polygons nor RLE: {error}') from None
    if mask and isinstance(mask, list):
        mask = _flat_polygons(mask)
    elif mask:
        mask = _checked_rle(mask, image)
    return Raw(msgspec.json.encode(mask)) if mask else NOTHING


def box_around(raw: Raw) -> list[float]:
    """x, y, width and height of a clean mask."""
    mask = _decode(raw)
    if isinstance(mask, list):
        xs = [x for polygon in mask for x in polygon[0::2]]
        ys = [y for polygon in mask for y in polygon[1::2]]
        return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    return rle.toBbox(rle.frPyObjects(mask, *mask['size']) if isinstance(mask['counts'], list) else mask).tolist()


def _is_one_good_polygon(text: bytes) -> bool:
    """Most masks are, and telling so from the text is several times as fast as parsing it."""
    punctuation = text.translate(None, b'0123456789.- \t\r\n')
    numbers = punctuation.count(b',') + 1
    is_one_list = punctuation == b'[[' + b',' * (numbers - 1) + b']]'
    has_seven_digits = b',0000000' in text.translate(_DIGITS_AS_ZEROS, b'- \t\r\n')
    return is_one_list and numbers >= 6 and numbers % 2 == 0 and not has_seven_digits


def _flat_polygons(mask: list) -> list[list[float]]:
    polygons = mask if isinstance(mask[0], list) else [mask]
    if polygons[0] and isinstance(polygons[0][0], list):  # lists of points
        polygons = [list(chain.from_iterable(points)) for points in polygons]
    elif all(len(point) == 2 for point in polygons):  # one list of points
        polygons = [list(chain.from_iterable(polygons))]
    if not all(abs(value) < MAX_COORDINATE for polygon in polygons for value in polygon):
        raise ValueError(f'has a polygon with a coordinate past the limit of {MAX_COORDINATE:,.0f}')
    return [polygon for polygon in polygons if len(polygon) >= 6 and len(polygon) % 2 == 0]


def _checked_rle(mask: dict, image: Image) -> dict:
    height, width = int(image.height), int(image.width)
    counts = mask.get('counts')
    if not isinstance(counts, str | list) or mask.get('size') != [height, width]:
        raise ValueError(f'has a mask of size {mask.get("size")}, not an RLE of {height} by {width}')
    if isinstance(counts, list) and (min(counts, default=0) < 0 or sum(counts) > height * width):
        raise ValueError(f'has an RLE whose counts do not fit its {height} by {width} pixels')
    return dict(size=[height, width], counts=counts)
