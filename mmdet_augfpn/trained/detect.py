"""Runs a detector over image files, which it reads as `train` and `test` do."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmcv.transforms import Compose
from mmengine.structures import InstanceData
from tqdm import tqdm

from ..config.input_fit import input_channels
from ..config.walking import pipeline_of, type_of
from ..data import image_reader, is_image_name, list_files

OUR_PICTURES = ('.detections.jpg', '.levels.png', '.cells.png', 'gates_by_size.png')


class Detected(NamedTuple):
    path: Path
    picture: np.ndarray
    """The image as 8-bit BGR."""
    found: InstanceData


class Failed(NamedTuple):
    path: Path
    cause: str


def find_images(inputs: Sequence[str | Path]) -> list[Path]:
    """The files given, and the images anywhere in the folders given, except for the pictures that we draw."""
    paths: list[Path] = []
    for given in map(Path, inputs):
        if given.is_dir():
            names = filter(is_image_name, list_files(given))
            paths += [given / name for name in names if not name.endswith(OUR_PICTURES)]
        else:
            paths.append(given)
    if not paths:
        raise ValueError(f'There are no images in {", ".join(map(str, inputs))}.')
    return list(dict.fromkeys(paths))


class InputMaker:
    """The model's test pipeline, from a file's path on."""

    def __init__(self, model: Any) -> None:
        if not (pipeline := pipeline_of(model.cfg, 'test')):
            raise ValueError('The config has no test_dataloader, whose pipeline says how to read and size an image.')
        self.read = image_reader(pipeline, input_channels(model.cfg.model, pipeline))
        self.prepare = Compose([step for step in pipeline[1:] if 'Annotations' not in type_of(step)])

    def __call__(self, path: Path) -> tuple[np.ndarray, dict]:
        """The image as it was read, and a batch of one for the model."""
        results = {**self.read(path), 'img_id': 0}
        image = results['img']
        return image, {key: [value] for key, value in self.prepare(results).items()}


def viewable(image: np.ndarray) -> np.ndarray:
    """8-bit BGR, from any depth and any number of channels."""
    image = np.atleast_3d(image)
    image = image[..., :3] if image.shape[2] >= 3 else image[..., :1].repeat(3, axis=2)
    if image.dtype != np.uint8 and not 1 < image.max() <= 255:
        image = cv2.normalize(image.astype(np.float32), np.empty(0), 0, 255, cv2.NORM_MINMAX)
    return np.ascontiguousarray(image, np.uint8)


def confident(model: Any, found: InstanceData, min_score: float) -> InstanceData:
    """Also leaves out the outputs of a head that has more of them than there are class names."""
    return found[(found.scores >= min_score) & (found.labels < len(model.dataset_meta['classes']))]


def cause_of(error: Exception) -> str:
    """On one line. Our own refusals are `ValueError`s, and need no label."""
    text = ' '.join(str(error).split())[:300]
    return text if isinstance(error, ValueError) else f'{type(error).__name__}: {text}'


def detect_images(model: Any, paths: Sequence[Path], min_score: float) -> Iterator[Detected | Failed]:
    """One image at a time: padding to a batch's size would change what AugFPN's context branch pools."""
    make_input = InputMaker(model)
    for path in tqdm(paths, 'Detecting', unit='image'):
        try:
            image, batch = make_input(path)
            with torch.no_grad():
                found = model.test_step(batch)[0].pred_instances
        except Exception as error:  # whatever is odd about one file, the others are still wanted
            yield Failed(path, cause_of(error))
        else:
            yield Detected(path, viewable(image), confident(model, found, min_score).cpu())
