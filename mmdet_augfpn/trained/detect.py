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

from ..config.walking import innermost_dataset, type_of
from ..data.discovery import list_files

SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp', '.ppm', '.pgm')
OUR_PICTURES = ('.detections.jpg', '.levels.png', '.cells.png', 'gates_by_size.png')


class Detected(NamedTuple):
    """`image` (BGR) and `found` are None if the file cannot be read."""

    path: Path
    image: np.ndarray | None
    found: InstanceData | None


def find_images(inputs: Sequence[str | Path]) -> list[Path]:
    """The files given, and the images anywhere in the folders given, except for the pictures that we draw."""
    paths: list[Path] = []
    for given in map(Path, inputs):
        if given.is_dir():
            names = [name for name in list_files(given) if name.lower().endswith(SUFFIXES)]
            paths += [given / name for name in names if not name.endswith(OUR_PICTURES)]
        else:
            paths.append(given)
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
    load, *steps = innermost_dataset(model.cfg.test_dataloader)['pipeline']
    steps = [step for step in steps if 'Annotations' not in type_of(step)]
    return Compose([dict(load, type='mmdet.LoadImageFromNDArray'), *steps])


def confident(model: Any, found: InstanceData, min_score: float) -> InstanceData:
    """Also leaves out the outputs of a head that has more of them than there are class names."""
    return found[(found.scores >= min_score) & (found.labels < len(model.dataset_meta['classes']))]


def detect_images(model: Any, paths: Sequence[Path], min_score: float) -> Iterator[Detected]:
    """One image at a time: padding to a batch's size would change what AugFPN's context branch pools."""
    pipeline = inference_pipeline(model)
    for path in tqdm(paths, 'Detecting', unit='image'):
        if (image := read_image(path)) is None:
            yield Detected(path, None, None)
        else:
            found = inference_detector(model, image, pipeline).pred_instances
            yield Detected(path, image, confident(model, found, min_score).cpu())
