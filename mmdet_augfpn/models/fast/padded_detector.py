"""The way into a detector for a tracer: tensors in, tensors out."""

from abc import abstractmethod

from mmdet.models.detectors import BaseDetector
from torch import Tensor

from ..padded import Detections


class PaddedDetector(BaseDetector):
    """A base of our one-stage and two-stage detectors."""

    def detect_padded(self, images: Tensor, image_sizes: Tensor) -> Detections:
        """The detections of `predict`, in pixels of `images`. It traces, for any number and size of images.

        Args:
            images: (B, 3, H, W), normalised and padded at the bottom and the right.
            image_sizes: (B, 2) heights and widths without that padding.

        Raises:
            ValueError: The model has a `slow_test_setting`.
        """
        if setting := self.slow_test_setting():
            raise ValueError(f'With this {setting}, only `predict` can detect, image by image.')
        return self._detect(images, image_sizes)

    @abstractmethod
    def slow_test_setting(self) -> str | None:
        """The name of a setting that `detect_padded` cannot serve, if there is one."""

    @abstractmethod
    def _detect(self, images: Tensor, image_sizes: Tensor) -> Detections:
        """`detect_padded`, once the settings are known to allow it."""
