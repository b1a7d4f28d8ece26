"""Reads an image as a config's pipeline does. Training, scoring, detection and the check of a folder all use this."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import torch
from mmdet.registry import TRANSFORMS

MAX_PIXELS = 178_000_000  # Pillow opens no more
MAX_FILE_BYTES = 2 * 2**30
FEWEST_LEVELS = 64  # of 256, that a deep image must span once it is cut to 8 bits
EXIF_ORIENTATION = 0x0112
_TURNED, _ON_ITS_SIDE = range(2, 9), range(5, 9)
STOCK_LOADING = dict(type='LoadImageFromFile')
SUFFIXES = tuple(
    f'.{suffix}'
    for suffix in (
        *('jpg', 'jpeg', 'jpe', 'jfif', 'jif', 'jfi', 'pjpeg', 'pjp', 'mpo', 'png', 'apng', 'bmp', 'dib', 'gif'),
        *('tif', 'tiff', 'webp', 'avif', 'heic', 'heif', 'jxl', 'jp2', 'j2k', 'j2c', 'jpc', 'jpf', 'jpx'),
        *('pbm', 'pgm', 'ppm', 'pnm', 'pxm', 'pam', 'pfm', 'sr', 'ras', 'hdr', 'pic', 'exr'),
        *('tga', 'pcx', 'qoi', 'sgi'),
    )
)
_KEEP_DEPTH = "color_type='unchanged' and to_float32=True, with a mean and std to suit"


class Header(NamedTuple):
    """What Pillow can tell without decoding. The defaults stand for a file that it does not know."""

    format: str = ''
    is_deep_grey: bool = False
    is_turned: bool = False
    upright_size: tuple[int, int] = (0, 0)


def is_image_name(name: str | Path) -> bool:
    return str(name).lower().endswith(SUFFIXES)


def loading_step(pipeline: Sequence | None) -> dict:
    """The step that reads the file, which is the first."""
    step = pipeline[0] if pipeline else STOCK_LOADING
    return (
        {key: value for key, value in step.items() if key != '_scope_'} if isinstance(step, Mapping) else STOCK_LOADING
    )


def image_reader(pipeline: Sequence[Mapping], channels: int | None = None) -> Callable[[str | Path], dict]:
    """A function from a path to the results of the pipeline's loading step: img, img_path, img_shape and ori_shape.

    It raises a ValueError, with the cause in a few words, for a file that the step cannot read or reads wrongly, or
    that does not give the number of `channels`.
    """
    step = loading_step(pipeline)
    load = TRANSFORMS.build(dict(step))
    promises_upright = getattr(load, 'color_type', None) in ('color', 'grayscale')

    def read(path: str | Path) -> dict:
        header = read_header(path)
        try:
            results = load(dict(img_path=str(path)))
        except Exception as error:  # each decoder has errors of its own
            raise ValueError('it is damaged, or no picture that this loader can read') from error
        if not results or results.get('img') is None:
            raise ValueError('it is damaged, or no picture that this loader can read')
        pixels = results['img']
        _check_type(pixels)
        if header.format != 'JPEG':
            _check_depth(path, header, pixels)
        if promises_upright and header.is_turned and header.format in ('AVIF', 'WEBP'):
            _check_upright(path, pixels)
        check_channels(channels_of(pixels), channels)
        return results

    return read


def channels_of(pixels: np.ndarray) -> int:
    return 1 if pixels.ndim == 2 else pixels.shape[2]


def check_channels(count: int, wanted: int | None) -> None:
    if wanted is not None and count != wanted:
        raise ValueError(f"it loads with {count} channel(s), but the model takes {wanted}: see the loader's color_type")


def read_header(path: str | Path) -> Header:
    """Raises a ValueError for a file that is not worth decoding."""
    try:
        size = os.path.getsize(path)
        with open(path, 'rb'):
            pass
    except OSError as error:
        raise ValueError(f'it cannot be opened ({error.strerror})') from None
    if not size:
        raise ValueError('it is empty')
    too_large = ValueError(
        f'it is past the limit of {MAX_PIXELS // 10**6} megapixels and {MAX_FILE_BYTES // 2**30} GiB'
    )
    if size > MAX_FILE_BYTES:
        raise too_large
    try:
        with PIL.Image.open(path) as picture:
            area = picture.width * picture.height
            orientation = picture.getexif().get(EXIF_ORIENTATION) if 'exif' in picture.info else None
            upright = (picture.height, picture.width) if orientation in _ON_ITS_SIDE else picture.size
            header = Header(picture.format or '', picture.mode.startswith(('I', 'F')), orientation in _TURNED, upright)
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except Exception:  # the loader has the last word on what is readable
        return Header()
    if area > MAX_PIXELS:
        raise too_large
    return header


def upright_size(path: str | Path) -> tuple[int, int]:
    """Width and height as a viewer shows the image. Zeros if it cannot be read, which the check then reports."""
    try:
        if (header := read_header(path)).format:
            return header.upright_size
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except (ValueError, cv2.error):
        return 0, 0
    return (0, 0) if pixels is None else (pixels.shape[1], pixels.shape[0])


def _check_type(pixels: np.ndarray) -> None:
    if pixels.dtype.kind == 'f' and not np.isfinite(pixels).all():
        raise ValueError('it has values that are NaN or infinite')
    try:
        torch.from_numpy(np.zeros(1, pixels.dtype))
    except (TypeError, ValueError):
        raise ValueError(
            f'it loads as {pixels.dtype}, which torch cannot take: give the loader to_float32=True'
        ) from None


def _check_depth(path: str | Path, header: Header, pixels: np.ndarray) -> None:
    """To get 8 bits, OpenCV keeps the top ones, which blackens 12-bit values. Pillow clips at 255, which whitens."""
    is_flat = float(pixels.max()) - float(pixels.min()) < FEWEST_LEVELS
    if not (is_flat or header.is_deep_grey) or not np.array_equal(pixels, pixels.astype(np.uint8)):
        return
    try:
        stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        return
    if stored is None or stored.dtype == np.uint8 or stored.max() == pixels.max():
        return
    is_clipped = stored.max() > 255 and np.mean(pixels == 255) >= np.mean(stored >= 255)
    is_widened_8_bit = not (stored % 257.0).any() or not (stored % 256.0).any()
    if len(np.unique(pixels)) >= len(np.unique(stored)) and is_widened_8_bit:
        return
    if is_clipped or (is_flat and stored.max() > stored.min()):
        raise ValueError(
            f'it has {8 * stored.itemsize}-bit values from {stored.min():g} to {stored.max():g}, which this loader '
            f'crushes to 8 bits. Convert the images, or give the loader {_KEEP_DEPTH}'
        )


def _check_upright(path: str | Path, pixels: np.ndarray) -> None:
    """Whether OpenCV turns these formats depends on its version, so the pixels have to tell."""
    with PIL.Image.open(path) as picture:
        stored, upright = (
            np.asarray(picture.convert('RGB')),
            np.asarray(PIL.ImageOps.exif_transpose(picture).convert('RGB')),
        )

    def difference(other: np.ndarray) -> float:
        if other.shape[:2] != pixels.shape[:2]:
            return np.inf
        return np.abs(np.atleast_3d(pixels).mean(2) - other.mean(2)).mean()

    if difference(stored) < difference(upright):
        raise ValueError("this loader ignores its EXIF orientation. Save it upright, or set imdecode_backend='pillow'")
