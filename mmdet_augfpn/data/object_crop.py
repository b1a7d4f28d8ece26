"""A crop that looks where the objects are."""

from typing import Any

import numpy as np
from mmdet.datasets.transforms import RandomCrop
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import get_box_tensor


@TRANSFORMS.register_module()
class ObjectCrop(RandomCrop):
    """`RandomCrop` to a (width, height) in pixels, which most often holds one of the objects whole.

    A step's cost then follows the crop and not the input size, and few of its pixels are spent on empty background.

    Args:
        around_object: The share of crops that are placed so, equally often for each class in the image. The others
            fall anywhere.
        least_visible: An object of which the crop shows a smaller share is ignored, as a crowd region is.
    """

    def __init__(
        self, crop_size: tuple[int, int], around_object: float = 0.7, least_visible: float = 0.2, **kwargs: Any
    ) -> None:
        super().__init__(tuple(crop_size), **{'allow_negative_crop': True, **kwargs})
        self.around_object, self.least_visible = around_object, least_visible

    def transform(self, results: dict) -> dict | None:
        boxes, is_ignored = get_box_tensor(results['gt_bboxes']).numpy(), results['gt_ignore_flags']
        image = np.array(results['img'].shape[1::-1])
        window = np.minimum(self.crop_size, image)
        box = self._draw_object(boxes[~is_ignored], results['gt_bboxes_labels'][~is_ignored])
        self._corner = _draw_corner(box, window, image - window)
        shown = np.clip(boxes, np.tile(self._corner, 2), np.tile(self._corner + window, 2))
        is_cut_off = _areas(shown) < self.least_visible * _areas(boxes)
        return super().transform(results | dict(gt_ignore_flags=is_ignored | is_cut_off))

    def _draw_object(self, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
        if not len(boxes) or np.random.rand() >= self.around_object:
            return None
        label = np.random.choice(np.unique(labels))
        return boxes[np.random.choice(np.flatnonzero(labels == label))]

    def _rand_offset(self, margin: tuple[int, int]) -> tuple[int, int]:
        x, y = self._corner.tolist()
        return y, x


def _draw_corner(box: np.ndarray | None, window: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The crop's least x and y. Of an object that is larger than the crop, it shows nothing but that object."""
    if box is None:
        return np.random.randint(room + 1)
    first, last = np.sort([np.ceil(box[2:]) - window, np.floor(box[:2])], axis=0).clip(0, room).astype(int)
    return np.random.randint(first, last + 1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
