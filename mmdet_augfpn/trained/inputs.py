"""From a file, or from pixels, to what a model takes. Files are read as `train` and `test` read them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import Compose

from ..config.input_fit import input_channels
from ..config.walking import pipeline_of, type_of
from ..data.image_reader import image_reader, loading_step


class InputMaker:
    """The model's test pipeline, from a file's path on."""

    def __init__(self, model: Any) -> None:
        if not (pipeline := pipeline_of(model.cfg, 'test')):
            raise ValueError('The config has no test_dataloader, whose pipeline says how to read and size an image.')
        self.loading = loading_step(pipeline)
        self.read = image_reader(pipeline, input_channels(model.cfg.model, pipeline))
        self.steps = Compose([step for step in pipeline[1:] if 'Annotations' not in type_of(step)])

    def __call__(self, path: Path) -> dict:
        return self.batch_of(self.read(path))

    def batch_of(self, loaded: dict) -> dict:
        """A batch of one, from the results of the loading step."""
        return {key: [value] for key, value in self.steps({**loaded, 'img_id': 0}).items()}


def colours_of(loading: Mapping) -> str | None:
    """'color' or 'grayscale' if the loading step gives 8 bits of that from every file; else None."""
    colours = loading.get('color_type', 'color').removesuffix('_ignore_orientation')
    return colours if type_of(loading) == 'LoadImageFromFile' and colours in ('color', 'grayscale') else None


def as_loaded(bgr: np.ndarray, loading: Mapping) -> dict:
    """The results that the loading step would give for a file with these (H, W, 3) 8-bit pixels."""
    if (colours := colours_of(loading)) is None:
        raise ValueError(
            f'this model takes image files only: its loader, {dict(loading)}, may give other values than 8-bit pixels'
        )
    pixels = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY) if colours == 'grayscale' else bgr
    if loading.get('to_float32'):
        pixels = pixels.astype(np.float32)
    return dict(img=pixels, img_path=None, img_shape=bgr.shape[:2], ori_shape=bgr.shape[:2])
