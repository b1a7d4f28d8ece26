"""Loads every image once before training, and checks that it is the picture that was labelled."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import msgspec
import PIL
from tqdm import tqdm

from ..files import write_whole
from .cache import cache_entry, stamp
from .fingerprints import mark_of
from .image_reader import channels_of, image_reader, read_header
from .records import Image

MOST_THREADS = 8
_CHUNK = 256  # files handed to the threads at a time, so that Ctrl-C is heard


class Loaded(msgspec.Struct, array_like=True, gc=False):
    """What the loader gave for a file that had this `stamp`."""

    stamp: str
    width: int
    height: int
    channels: int
    mark: str


def check_images(images: list[Image], root: Path, source: Path, loading: Mapping) -> dict[str, Loaded]:
    """Sets the records' sizes. Refuses a file that the step `loading` cannot read, or reads at another size."""
    loaded, problems = _load_all([image.file_name for image in images], root, loading)
    for image in images:
        if image.file_name in problems:
            others = [file for file in problems if file != image.file_name]
            more = f' {len(others)} more cannot be used: {", ".join(others[:10])}.' if others else ''
            raise ValueError(f'{source}: {image.title} cannot be used: {problems[image.file_name]}.{more}')
        width, height = loaded[image.file_name].width, loaded[image.file_name].height
        if image.width and image.height and (image.width, image.height) != (width, height):
            cause = 'If it was resized after labelling, resize the boxes too.'
            if (image.width, image.height) == (height, width) and read_header(root / image.file_name).is_turned:
                cause = 'Its EXIF tag turns it, which only one of the loader and the labelling tool heeds.'
            raise ValueError(
                f'{source}: {image.title} was labelled at {image.width:g}x{image.height:g} '
                f'but is {width}x{height}. {cause}'
            )
        image.width, image.height = width, height
    return loaded


def _load_all(files: list[str], root: Path, loading: Mapping) -> tuple[dict[str, Loaded], dict[str, str]]:
    """What each file loads as, or else why it does not. A file that loaded before and is unchanged is not read."""
    read = image_reader([loading])
    stamps = {file: stamp(os.path.join(root, file)) for file in files}

    def load(file: str) -> Loaded | str:
        try:
            pixels = read(os.path.join(root, file))['img']
        except ValueError as error:
            return str(error)
        return Loaded(stamps[file], pixels.shape[1], pixels.shape[0], channels_of(pixels), mark_of(root / file))

    problems: dict[str, str] = {}
    with cache_entry(repr(('images', root, loading)), decoder_versions(), [root]) as entry:
        record = entry / 'images.json'
        known = msgspec.json.decode(record.read_bytes(), type=dict[str, Loaded]) if record.exists() else {}
        new = [file for file in stamps if file not in known or known[file].stamp != stamps[file]]
        threads = ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1))
        try:
            with (
                threads,
                tqdm(desc='Checking', total=len(new), unit='image', delay=1, leave=False, disable=None) as progress,
            ):
                for start in range(0, len(new), _CHUNK):
                    chunk = new[start : start + _CHUNK]
                    for file, outcome in zip(chunk, threads.map(load, chunk)):
                        if isinstance(outcome, str):
                            problems[file] = outcome
                        else:
                            known[file] = outcome
                        progress.update()
        finally:
            if new:
                present = {file: known[file] for file in known if file in stamps or os.path.exists(root / file)}
                write_whole(record, msgspec.json.encode(present))
    return {file: known[file] for file in stamps if file not in problems}, problems


def decoder_versions() -> str:
    return f'OpenCV {cv2.__version__}, Pillow {PIL.__version__}'
