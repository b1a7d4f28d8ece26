"""A batch's objects and detections in fixed shapes: each image's rows come first, and padding fills the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ..ops import in_original_pixels, take_rows, upload


class PaddedBoxes(NamedTuple):
    """The boxes of B images, in G rows each. G is at least 1."""

    boxes: Tensor
    """(B, G, 4) x1, y1, x2, y2. The padding is zeros, which overlap nothing and fit no anchor."""
    labels: Tensor
    """(B, G), and 0 in the padding."""
    valid: Tensor
    """(B, G)."""
    counts: tuple[int, ...]
    """The number of each image's boxes, which the host knows without asking the device."""

    @classmethod
    def of(cls, images: Sequence[InstanceData | None], device: torch.device) -> 'PaddedBoxes':
        """From each image's `bboxes` and, if it has them, `labels`. The launches do not grow with the batch."""
        counts = tuple(0 if image is None else len(image) for image in images)
        filled = [image for image in images if image is not None and len(image)]
        # Row 0 of the joined boxes is the padding.
        is_filled = torch.arange(max(1, *counts)) < torch.tensor(counts)[:, None]
        rows = upload(is_filled.flatten().cumsum(0).view_as(is_filled) * is_filled, device)
        boxes = _joined([get_box_tensor(image.bboxes) for image in filled] or [torch.zeros(0, 4)], device)
        has_labels = filled and all('labels' in image for image in filled)
        labels = _joined([image.labels for image in filled], device)[rows] if has_labels else torch.zeros_like(rows)
        return cls(boxes[rows], labels, rows > 0, counts)


def _joined(parts: list[Tensor], device: torch.device) -> Tensor:
    """A row of zeros, and then all `parts`."""
    return upload(torch.cat([parts[0].new_zeros(1, *parts[0].shape[1:]), *parts]), device)


class PaddedBatch(NamedTuple):
    """What a loss needs to know of B images."""

    objects: PaddedBoxes
    crowds: PaddedBoxes | None
    """Regions that are neither object nor background. None if the batch has none."""
    image_sizes: Tensor
    """(B, 2) float32 heights and widths, without padding."""
    samples: Sequence[DetDataSample]
    """Where it all came from, with the masks and the meta information."""

    @classmethod
    def of(cls, samples: Sequence[DetDataSample], device: torch.device) -> 'PaddedBatch':
        objects = PaddedBoxes.of([sample.gt_instances for sample in samples], device)
        crowds = padded_crowds([sample.get('ignored_instances') for sample in samples], device)
        return cls(objects, crowds, sizes_of(samples, device), samples)


def padded_crowds(regions: Sequence[InstanceData | None], device: torch.device) -> PaddedBoxes | None:
    """None if no image has any, which spares the work."""
    return PaddedBoxes.of(regions, device) if any(image is not None and len(image) for image in regions) else None


def sizes_of(images: Sequence[DetDataSample | dict], device: torch.device, key: str = 'img_shape') -> Tensor:
    """(B, 2) float32: a pair of each image's meta information, such as `pad_shape` or `scale_factor`."""
    pairs = [image[key] if isinstance(image, dict) else getattr(image, key) for image in images]
    return upload(torch.tensor([tuple(pair[:2]) for pair in pairs], dtype=torch.float32), device)


class Detections(NamedTuple):
    """K rows for each of B images: its detections, best first, and then zeros."""

    boxes: Tensor
    """(B, K, 4) float32 x1, y1, x2, y2, in pixels of the network's input."""
    scores: Tensor
    """(B, K) float32."""
    labels: Tensor
    """(B, K) int64."""
    valid: Tensor
    """(B, K) bool."""
    masks: Tensor | None = None
    """(B, K, h, w) float32: the probabilities of each object's mask, on a small grid that spans its box."""

    @classmethod
    def chosen(cls, boxes: Tensor, scores: Tensor, labels: Tensor, index: Tensor, kept: Tensor) -> 'Detections':
        """Of (B, N) candidates, those that `batched_nms` gave as `index` and `kept`. `labels` may be (N,)."""
        return cls(
            take_rows(boxes, index).masked_fill(~kept[:, :, None], 0),
            scores.gather(1, index).masked_fill(~kept, 0),
            labels.expand_as(scores).gather(1, index) * kept,
            kept,
        )

    def rescaled(self, samples: Sequence[DetDataSample]) -> 'Detections':
        """With the boxes in pixels of the original images."""
        scales = sizes_of(samples, self.boxes.device, 'scale_factor')
        return self._replace(boxes=in_original_pixels(self.boxes, scales))

    def unpadded(self) -> list[InstanceData]:
        """Each image's `bboxes`, `scores` and `labels`, as MMDetection has them. The host waits once."""
        # Indexed, not iterated over: autograd refuses a change in place, such as rescaling, to the views of `unbind`.
        places = [(image, slice(count)) for image, count in enumerate(self.valid.sum(1).tolist())]
        return [InstanceData(bboxes=self.boxes[at], scores=self.scores[at], labels=self.labels[at]) for at in places]
