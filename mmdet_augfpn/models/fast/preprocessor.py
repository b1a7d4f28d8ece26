"""The stock data preprocessor, with one upload for a batch's images, one for its boxes and one for its labels."""

import math
from collections.abc import Sequence

import torch
from mmdet.models.data_preprocessors import DetDataPreprocessor
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import BaseBoxes, get_box_tensor
from mmengine.model import ImgDataPreprocessor
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import upload


class _WholeBatch(ImgDataPreprocessor):
    """Stands between `DetDataPreprocessor` and its base, which uploads and normalises image by image."""

    def forward(self, data: dict, training: bool = False) -> dict:
        images, samples = data['inputs'], data.get('data_samples')
        if not self._can_stack(images):
            return super().forward(data, training)
        if samples is not None and self.device.type != 'cpu':
            samples = _with_objects_on(self.device, samples)
        return self.cast_data({**data, 'inputs': self._normalised(images), 'data_samples': samples})

    def _can_stack(self, images: object) -> bool:
        """Whether these are colour images of one dtype on the host. The stock code takes, or refuses, the rest."""
        if not isinstance(images, list | tuple) or not all(isinstance(image, Tensor) for image in images):
            return False
        are_colour = all(image.ndim == 3 and len(image) == 3 and image.is_cpu for image in images)
        return are_colour and len({image.dtype for image in images}) == 1

    def _normalised(self, images: Sequence[Tensor]) -> Tensor:
        """(B, 3, H, W), padded at the bottom and the right."""
        sizes, divisor = [image.shape[1:] for image in images], self.pad_size_divisor
        height, width = (math.ceil(max(side) / divisor) * divisor for side in zip(*sizes))
        stacked = torch.empty(
            len(images), 3, height, width, dtype=images[0].dtype, pin_memory=self.device.type == 'cuda'
        )
        for place, image in zip(stacked, images):
            place[:, : image.shape[1], : image.shape[2]] = image

        batch = upload(stacked, self.device)
        batch = (batch.flip(1) if self._channel_conversion else batch).float()
        if self._enable_normalize:
            batch = batch.sub_(self.mean).div_(self.std)
        if any(size != (height, width) for size in sizes):
            heights, widths = torch.tensor(sizes).T[:, :, None, None, None]
            is_below = upload(torch.arange(height)[:, None] >= heights, self.device)
            is_beside = upload(torch.arange(width) >= widths, self.device)
            batch.masked_fill_(is_below | is_beside, self.pad_value)
        return batch


@MODELS.register_module()
class FastDetDataPreprocessor(DetDataPreprocessor, _WholeBatch):
    """`DetDataPreprocessor`. Its launches do not grow with the batch, and the host does not wait for them."""


def _with_objects_on(device: torch.device, samples: Sequence[DetDataSample]) -> list[DetDataSample]:
    """Copies of `samples`, whose boxes and labels are slices of tensors that were uploaded whole."""
    copies = [sample.to('cpu') for sample in samples]
    groups = [value for sample in copies for value in sample.values() if isinstance(value, InstanceData)]
    for field in ('bboxes', 'labels'):
        owners = [group for group in groups if isinstance(group.get(field), Tensor | BaseBoxes)]
        parts = [get_box_tensor(owner.get(field)) for owner in owners]
        if len({(part.dtype, part.shape[1:]) for part in parts}) == 1:
            for owner, part in zip(owners, upload(torch.cat(parts), device).split([len(part) for part in parts])):
                given = owner.get(field)
                owner[field] = type(given)(part, clone=False) if isinstance(given, BaseBoxes) else part
    return copies
