"""A config's test pipeline and data preprocessor, restated as operations on a picture whose size is not yet known.

This code runs only under the tracer, where the sides of a tensor are tensors themselves.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmcv.transforms import Compose
from mmdet.datasets.transforms import LoadAnnotations, PackDetInputs, Pad, Resize
from mmdet.models import DetDataPreprocessor
from torch import Tensor, nn

from ...config.walking import pipeline_of, type_of
from ...models.fast import FastDetDataPreprocessor
from ..inputs import colours_of

LUMA = (0.299, 0.587, 0.114)  # OpenCV's shares of red, green and blue in grey


class NetworkInput(NamedTuple):
    images: Tensor
    """(1, C, H, W), normalised and padded."""
    image_sizes: Tensor
    """(1, 2): the height and width to which boxes are clipped."""
    zoom: Tensor
    """(2,): by how much the picture's height and width were multiplied."""


class Preprocessing(nn.Module):
    """From an (H, W, 3) uint8 RGB picture to what the detector takes.

    Raises:
        ValueError: The model's pipeline has a step or a setting that is not restated here.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        if not (pipeline := pipeline_of(model.cfg, 'test')):
            raise ValueError('its config has no test_dataloader, whose pipeline says how to size a picture')
        if (colours := colours_of(pipeline[0])) is None:
            raise ValueError(f'its {type_of(pipeline[0])} step may give other values than the 8-bit pixels of `image`')
        self.is_grey, self.is_rounded = colours == 'grayscale', not pipeline[0].get('to_float32')
        self.resize, self.pad = _resize_and_pad(pipeline[1:])
        self.preprocessor = model.data_preprocessor
        if type(self.preprocessor) not in (DetDataPreprocessor, FastDetDataPreprocessor):
            raise ValueError(f'it has a {type(self.preprocessor).__name__} in place of DetDataPreprocessor')

    def forward(self, picture: Tensor) -> NetworkInput:
        pixels = picture.permute(2, 0, 1)[None].float()
        original_size = size_of(pixels)
        if self.is_grey:
            pixels = _rounded((pixels * torch.tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True))
        if self.resize:
            height, width = _resized_size(original_size, self.resize)
            pixels = F.interpolate(pixels, (height, width), mode='bilinear', align_corners=False)
            pixels = _rounded(pixels) if self.is_rounded else pixels
        zoom = size_of(pixels).float() / original_size.float()
        if self.pad:
            pixels = _padded(pixels, _padded_size(size_of(pixels), self.pad), self.pad.pad_val.get('img', 0))
        size = size_of(pixels)
        whole_size = _next_multiple(size, self.preprocessor.pad_size_divisor)
        images = _padded(self._normalised(pixels), whole_size, self.preprocessor.pad_value)
        # Without this ONNX Runtime does all of the above channels-last before an int8 layer, six times as slowly.
        images = images.reshape(1, -1, images.shape[2], images.shape[3])
        return NetworkInput(images, size[None], zoom)

    def _normalised(self, rgb: Tensor) -> Tensor:
        """The loader gives BGR, so a preprocessor that swaps the channels wants RGB."""
        pixels = rgb if self.preprocessor._channel_conversion or self.is_grey else rgb[:, [2, 1, 0]]
        if not self.preprocessor._enable_normalize:
            return pixels
        return (pixels - self.preprocessor.mean) / self.preprocessor.std


def size_of(maps: Tensor) -> Tensor:
    """(2,): the height and width of (B, C, H, W) maps."""
    sides: Any = maps.shape[2:]
    return torch.stack(list(sides))


def _resize_and_pad(steps: Sequence[Mapping]) -> tuple[Resize | None, Pad | None]:
    resize = pad = None
    for settings in steps:
        (step,) = Compose([settings]).transforms
        if type(step) is Resize and not (resize or pad):
            resize = step
            if step.scale is None or (step.backend, step.interpolation) != ('cv2', 'bilinear'):
                raise ValueError("its Resize step is not OpenCV's bilinear one, with a scale")
        elif type(step) is Pad and not pad:
            pad, value = step, step.pad_val.get('img', 0)
            if step.padding_mode != 'constant' or (isinstance(value, Sequence) and len(set(value)) > 1):
                raise ValueError('its Pad step does not fill all channels with one value')
        elif not isinstance(step, LoadAnnotations) and type(step) is not PackDetInputs:
            raise ValueError(f'its test pipeline has {type_of(settings)}, and only a Resize and then a Pad are known')
    return resize, pad


def _resized_size(size: Tensor, step: Resize) -> Tensor:
    """As `mmcv.rescale_size`, in the same precision. But no side vanishes."""
    if not step.keep_ratio:
        return torch.tensor(step.scale[::-1])
    sides, limits = size.double(), torch.tensor(sorted(step.scale), dtype=torch.float64)
    zoom = (limits / torch.stack([sides.min(), sides.max()])).min()
    return (sides * zoom + 0.5).long().clamp(min=1)


def _padded_size(size: Tensor, step: Pad) -> Tensor:
    if step.pad_to_square:
        size = size.max().repeat(2)
    if step.size_divisor:
        return _next_multiple(size, step.size_divisor)
    return torch.maximum(size, torch.tensor(step.size[::-1])) if step.size else size


def _next_multiple(size: Tensor, divisor: int) -> Tensor:
    return (size + divisor - 1) // divisor * divisor


def _padded(pixels: Tensor, size: Tensor, value: float | Sequence[float]) -> Tensor:
    """Filled up to `size`, below and to the right."""
    margins: Any = size - size_of(pixels)
    return F.pad(pixels, (0, margins[1], 0, margins[0]), value=value[0] if isinstance(value, Sequence) else value)


def _rounded(pixels: Tensor) -> Tensor:
    """Halves go up, as in OpenCV."""
    return (pixels + 0.5).floor()
