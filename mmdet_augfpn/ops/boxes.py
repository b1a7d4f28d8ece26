"""Geometry of boxes, which are x1, y1, x2, y2 along the last axis."""

import torch
from torch import Tensor

SMALLEST_AREA = 1e-6


def box_iou(first: Tensor, second: Tensor, *, over_first: bool = False) -> Tensor:
    """The IoU of (..., 4) boxes with as many axes, broadcast against each other. It has no gradient.

    With `over_first`, the overlap is divided by the area of `first` instead of by the union.

    Example:
        >>> objects, priors = torch.rand(5, 4), torch.rand(9, 4)
        >>> box_iou(objects[:, None], priors[None]).shape
        torch.Size([5, 9])
    """
    first, second = coordinates_first(first.detach()), coordinates_first(second.detach())
    sides = torch.minimum(first[2:4], second[2:4]).sub_(torch.maximum(first[:2], second[:2])).clamp_(min=0)
    overlap = sides[0] * sides[1]
    whole = _area(first) if over_first else (_area(first) + _area(second)).sub_(overlap)
    return overlap.div_(whole.clamp_(min=SMALLEST_AREA))


def coordinates_first(boxes: Tensor) -> Tensor:
    """(4, ...) from (..., 4). On a CPU it is a copy, so that operations run over long contiguous rows."""
    coordinates = boxes.movedim(boxes.ndim - 1, 0)  # torch exports an axis of -1 as it is, which ONNX forbids
    return coordinates.contiguous() if boxes.is_cpu else coordinates


def _area(coordinates: Tensor) -> Tensor:
    width, height = coordinates[2:4] - coordinates[:2]
    return width * height


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Two (..., 2) tensors in x, y order, from (..., 4) boxes."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def shorter_sides(boxes: Tensor) -> Tensor:
    """(B, K) from (B, K, 4) boxes."""
    return (boxes[:, :, 2:] - boxes[:, :, :2]).amin(dim=2)


def in_original_pixels(boxes: Tensor, scale_factors: Tensor) -> Tensor:
    """(B, K, 4) boxes, before their images were resized by (B, 2) factors along x and y."""
    return boxes / scale_factors.repeat(1, 2)[:, None]


def clip_boxes(boxes: Tensor, image_sizes: Tensor) -> Tensor:
    """(B, ..., 4) boxes, cut to their images of (B, 2) heights and widths."""
    height, width = image_sizes.to(boxes.dtype).unbind(1)
    limits = torch.stack([width, height, width, height], dim=1)
    return boxes.clamp(min=0).minimum(limits.reshape(-1, *[1] * (boxes.ndim - 2), 4))


def take_rows(values: Tensor, index: Tensor) -> Tensor:
    """(B, K, C): of each image's (N, C) `values`, the rows that the (B, K) `index` names."""
    return values.gather(1, index[:, :, None].expand(-1, -1, values.shape[2]))
