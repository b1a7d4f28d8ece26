"""Runs a detector over image files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from mmcv.transforms import Compose
from mmdet.apis import inference_detector
from mmengine.structures import InstanceData
from tqdm import tqdm

from ..config.loading import innermost_dataset
from ..data.discovery import list_files

SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp', '.ppm', '.pgm')


class Detected(NamedTuple):
    """`image` (BGR) and `found` are None if the file cannot be read."""

    path: Path
    image: np.ndarray | None
    found: InstanceData | None


def find_images(inputs: Sequence[str | Path], skip: Path | None = None) -> list[Path]:
    """The files given, and the images anywhere in the folders given, except under `skip`."""
    paths: list[Path] = []
    for given in map(Path, inputs):
        inside = (
            [given / name for name in list_files(given) if name.lower().endswith(SUFFIXES)] if given.is_dir() else None
        )
        if inside is None:
            paths.append(given)
        else:
            paths += [path for path in inside if not skip or skip.resolve() not in path.resolve().parents]
    if not paths:
        raise ValueError(f'There are no images in {", ".join(map(str, inputs))}.')
    return list(dict.fromkeys(paths))


def read_image(path: Path) -> np.ndarray | None:
    try:
        return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, cv2.error):
        return None


def inference_pipeline(model: Any) -> Compose:
    """The config's test pipeline, for images that are in memory."""
    steps = innermost_dataset(model.cfg.test_dataloader)['pipeline'][1:]
    return Compose([dict(type='mmdet.LoadImageFromNDArray'), *(s for s in steps if s['type'] != 'LoadAnnotations')])


def detect_images(model: Any, paths: Sequence[Path], min_score: float) -> Iterator[Detected]:
    """One image at a time: padding to a batch's size would change what AugFPN's context branch pools."""
    pipeline = inference_pipeline(model)
    for path in tqdm(paths, 'Detecting', unit='image'):
        if (image := read_image(path)) is None:
            yield Detected(path, None, None)
        else:
            found = inference_detector(model, image, pipeline).pred_instances
            yield Detected(path, image, found[found.scores >= min_score].cpu())
