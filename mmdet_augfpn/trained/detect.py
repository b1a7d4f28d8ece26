"""Runs a predictor over image and video files."""

from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.structures import InstanceData

from ..data import is_image_name, list_files
from .inputs import as_loaded
from .overlap import read_ahead
from .predictor import Predictor, confident
from .video import Frame, is_video_name, read_frames


class Picture(NamedTuple):
    """An image, or with `frame` a frame of a video."""

    path: Path
    frame: Frame | None
    pixels: np.ndarray
    """As the model's loader gives them."""
    prepared: Any


class Detected(NamedTuple):
    picture: Picture
    found: InstanceData


class Failed(NamedTuple):
    path: Path
    cause: str


def find_images(inputs: Sequence[str | Path]) -> list[Path]:
    """The files given, and the images anywhere in the folders given, except for the pictures that we draw."""
    return _find(inputs, is_image_name, 'images')


def find_images_and_videos(inputs: Sequence[str | Path]) -> list[Path]:
    return _find(inputs, lambda name: is_image_name(name) or is_video_name(name), 'images or videos')


def _find(inputs: Sequence[str | Path], is_wanted: Callable[[str], bool], kind: str) -> list[Path]:
    paths: list[Path] = []
    for given in map(Path, inputs):
        if given.is_dir():
            paths += [given / name for name in list_files(given) if is_wanted(name)]
        else:
            paths.append(given)
    if not paths:
        raise ValueError(f'There are no {kind} in {", ".join(map(str, inputs))}.')
    return list(dict.fromkeys(paths))


def cause_of(error: Exception) -> str:
    """On one line. Our own refusals are `ValueError`s, and need no label."""
    text = ' '.join(str(error).split())[:300]
    return text if isinstance(error, ValueError) else f'{type(error).__name__}: {text}'


def detect_in_files(
    predictor: Predictor, paths: Sequence[Path], min_score: float
) -> Generator[Detected | Failed, None, None]:
    """A result for each image and each frame. Whatever is odd about one file, the others are still wanted."""
    for picture in read_ahead(_pictures(predictor, paths)):
        if isinstance(picture, Failed):
            yield picture
            continue
        try:
            found = predictor.run(picture.prepared)
        except Exception as error:
            yield Failed(picture.path, cause_of(error))
        else:
            yield Detected(picture, confident(found, predictor.classes, min_score))


def _pictures(predictor: Predictor, paths: Sequence[Path]) -> Generator[Picture | Failed, None, None]:
    for path in paths:
        try:
            for frame, loaded in _load(predictor, path):
                yield Picture(path, frame, loaded['img'], predictor.prepare(loaded))
        except Exception as error:
            yield Failed(path, cause_of(error))


def _load(predictor: Predictor, path: Path) -> Iterator[tuple[Frame | None, dict]]:
    if is_video_name(path):
        for frame, pixels in read_frames(path):
            yield frame, as_loaded(pixels, predictor.loading)
    else:
        yield None, predictor.read(path)
