"""A trained detector as a function from a picture to its objects."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
import torch
from mmengine.structures import InstanceData

from ..engine.cpu import warn_if_amp_is_emulated
from ..models.precision import keep_boxes_in_float32
from .inputs import InputMaker, as_loaded

DEFAULT_MIN_SCORE = 0.3


@dataclass(frozen=True, eq=False)
class Objects:
    """The N objects in one picture, best first."""

    boxes: np.ndarray
    """(N, 4): x1, y1, x2, y2, in the picture's pixels."""
    scores: np.ndarray
    labels: np.ndarray
    names: list[str]
    masks: np.ndarray | None
    """(N, H, W) booleans, if the model predicts masks."""

    def __len__(self) -> int:
        return len(self.scores)


class Predictor(ABC):
    """Call it with a picture. The call's three steps are methods too, so that they can overlap.

    Attributes:
        classes: The name of each label.
        min_score: The default threshold.
        loading: The pipeline step that says how a file is read.
    """

    def __init__(self, classes: Sequence[str], min_score: float | None, loading: Mapping) -> None:
        self.classes = tuple(classes)
        self.min_score = DEFAULT_MIN_SCORE if min_score is None else min_score
        self.loading = loading

    def __call__(self, picture: str | Path | np.ndarray | PIL.Image.Image, min_score: float | None = None) -> Objects:
        """The objects in an image file, a Pillow image or an (H, W, 3) uint8 RGB array."""
        if isinstance(picture, str | os.PathLike):
            try:
                loaded = self.read(Path(picture))
            except ValueError as error:
                raise ValueError(f'{picture}: {error}.') from error
        else:
            loaded = as_loaded(_bgr_pixels(picture), self.loading)
        threshold = self.min_score if min_score is None else min_score
        found = confident(self.run(self.prepare(loaded)), self.classes, threshold)
        found = found[found.scores.sort(descending=True, stable=True).indices]
        return Objects(
            boxes=found.bboxes.numpy(),
            scores=found.scores.numpy(),
            labels=found.labels.numpy(),
            names=[self.classes[label] for label in found.labels.tolist()],
            masks=found.masks.numpy() if 'masks' in found else None,
        )

    @abstractmethod
    def read(self, path: Path) -> dict:
        """The results of the loading step, with the pixels as `img`."""

    @abstractmethod
    def prepare(self, loaded: dict) -> Any:
        """What `run` takes."""

    @abstractmethod
    def run(self, prepared: Any) -> InstanceData:
        """All detections, on the CPU: `bboxes`, `scores`, `labels`, and `masks` if there are any."""


class ModelPredictor(Predictor):
    """Runs a model of `build_detector`, on the device that it is on.

    It takes one picture at a time: padding to a batch's size would change what AugFPN's context branch pools.

    Args:
        amp: Compute in float16 on a GPU and in bfloat16 on the CPU. Boxes stay float32.
    """

    def __init__(self, model: Any, min_score: float | None = None, amp: bool = False) -> None:
        self.model, self.amp, self.inputs = model, amp, InputMaker(model)
        super().__init__(model.dataset_meta['classes'], min_score, self.inputs.loading)
        if amp:
            warn_if_amp_is_emulated(next(model.parameters()).device.type)
            keep_boxes_in_float32(model)

    def read(self, path: Path) -> dict:
        return self.inputs.read(path)

    def prepare(self, loaded: dict) -> dict:
        return self.inputs.batch_of(loaded)

    @torch.no_grad()
    def run(self, prepared: dict) -> InstanceData:
        device = next(self.model.parameters()).device.type
        with torch.autocast(device, torch.bfloat16 if device == 'cpu' else torch.float16, enabled=self.amp):
            found = self.model.test_step(prepared)[0].pred_instances.cpu()
        found.scores = found.scores.float()
        return found


def confident(found: InstanceData, classes: Sequence[str], min_score: float) -> InstanceData:
    """Also leaves out the outputs of a head that has more of them than there are class names."""
    return found[(found.scores >= min_score) & (found.labels < len(classes))]


def _bgr_pixels(picture: object) -> np.ndarray:
    if isinstance(picture, PIL.Image.Image):
        if picture.mode.startswith(('I', 'F')):
            raise ValueError(f'A Pillow image of mode {picture.mode} has more than 8 bits. Pass its file instead.')
        picture = np.asarray(PIL.ImageOps.exif_transpose(picture).convert('RGB'))
    if not isinstance(picture, np.ndarray):
        raise TypeError(f'A picture is a path, a Pillow image or a NumPy array, not a {type(picture).__name__}.')
    if picture.dtype != np.uint8 or picture.shape[2:] != (3,) or picture.size == 0:
        raise ValueError(f'Expected uint8 RGB pixels of shape (height, width, 3), not {picture.dtype} {picture.shape}.')
    return picture[..., ::-1].copy()
