"""An annotation's `segmentation`, as JSON text."""

from typing import Any, Literal

import msgspec
from msgspec import Raw
from pycocotools import mask as rle

from .records import NO_MASK, Image

_decode = msgspec.json.Decoder(
    list[list[float | list[float]] | float] | dict[str, Any] | Literal[''] | None, strict=False
).decode


def clean_mask(raw: Raw, image: Image) -> Raw:
    """A list of flat polygons, an RLE of the image's size, or `NO_MASK`."""
    skeleton = bytes(raw).translate(None, b'0123456789.- \t\r\n')
    commas = len(skeleton) - 4
    if commas >= 5 and commas % 2 and skeleton == b'[[%s]]' % (b',' * commas):  # one good polygon, as most are
        return raw
    try:
        mask: Any = _decode(raw)
    except msgspec.DecodeError as error:
        raise ValueError(f'has a segmentation that is neither polygons nor RLE: {error}') from None
    if mask and isinstance(mask, list):
        polygons: list = mask if isinstance(mask[0], list) else [mask]
        if polygons[0] and isinstance(polygons[0][0], list):  # lists of points
            polygons = [sum(points, []) for points in polygons]
        elif all(len(point) == 2 for point in polygons):  # one list of points
            polygons = [sum(polygons, [])]
        mask = [polygon for polygon in polygons if len(polygon) >= 6 and len(polygon) % 2 == 0]
    elif mask and ('counts' not in mask or mask.get('size') != [image.height, image.width]):
        raise ValueError(f'has a mask of size {mask.get("size")}, not an RLE of {image.height:g} by {image.width:g}')
    return Raw(msgspec.json.encode(mask)) if mask else NO_MASK


def box_around(raw: Raw) -> list[float]:
    """x, y, width and height of a clean mask."""
    mask: Any = _decode(raw)
    if isinstance(mask, list):
        xs, ys = ([value for polygon in mask for value in polygon[axis::2]] for axis in (0, 1))
        return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    return rle.toBbox(rle.frPyObjects(mask, *mask['size']) if isinstance(mask['counts'], list) else mask).tolist()
