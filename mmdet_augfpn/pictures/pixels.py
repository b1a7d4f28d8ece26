"""Makes any loader's pixels fit to be shown."""

import cv2
import numpy as np


def viewable(image: np.ndarray) -> np.ndarray:
    """8-bit BGR, from any depth and any number of channels."""
    image = np.atleast_3d(image)
    image = image[..., :3] if image.shape[2] >= 3 else image[..., :1].repeat(3, axis=2)
    if image.dtype != np.uint8 and not 1 < image.max() <= 255:
        image = cv2.normalize(image.astype(np.float32), np.empty(0), 0, 255, cv2.NORM_MINMAX)
    return np.ascontiguousarray(image, np.uint8)
