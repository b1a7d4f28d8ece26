"""Compares what an exported file finds with what its model finds, in generated pictures of several shapes."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor

from ..inputs import as_loaded
from ..predictor import ModelPredictor, Predictor, confident

PROBES = (((300, 380), 1), ((390, 100), 2), ((20, 410), 3))
"""For each picture, its proportions and by how much it is larger than the network's input."""
SCORE_TOLERANCE = 0.01  # as a share of the score
LOWEST_SCORE = 5e-5  # ONNX Runtime's sigmoid errs by some 1e-7, which below this is no small share
BOX_TOLERANCE = 0.001  # as a share of the picture's longer side
MASK_TOLERANCE = 0.02  # as a share of the pixels in either mask
TIE = 1e-4  # scores that differ by a smaller share than this may come out in either order
MOST_UNMATCHED = 0.1  # rounding can tip a close call in NMS, or at a threshold


def check_against(model: ModelPredictor, file: Predictor) -> int:
    """Returns the number of detections on which they agree. Raises a ValueError if too many differ."""
    agreed = 0
    for picture in _probes(model):
        expected, found = (_detections(predictor, picture) for predictor in (model, file))
        height, width = picture.shape[:2]
        required = expected[_is_untied(expected)]
        matches = count_matches(required, found, max(height, width))
        differing, count = max(len(required), int(_is_untied(found).sum())) - matches, max(len(expected), len(found))
        if differing > max(1, MOST_UNMATCHED * count):
            raise ValueError(
                f"in a picture of {width}x{height} pixels, {differing} of {count} detections differ from the model's"
            )
        agreed += matches
    check_runs(file)
    return agreed


def check_runs(file: Predictor) -> None:
    """On the pictures that leave a graph the least to work with."""
    for shape in (1, 1, 3), (1, 5000, 3):
        _detections(file, np.zeros(shape, np.uint8))


def count_matches(expected: InstanceData, found: InstanceData, longer_side: int) -> int:
    """How many of the `expected` detections have an equal among those `found`, each its own."""
    is_free = torch.ones(len(found), dtype=torch.bool)
    for row in range(len(expected)):
        is_equal = (
            (found.labels == expected.labels[row])
            & torch.isclose(found.scores, expected.scores[row], rtol=SCORE_TOLERANCE)
            & ((found.bboxes - expected.bboxes[row]).abs() <= BOX_TOLERANCE * longer_side).all(1)
        )
        for other in (is_equal & is_free).nonzero()[:, 0].tolist():
            if 'masks' not in expected or _are_alike(expected.masks[row], found.masks[other]):
                is_free[other] = False
                break
    return int((~is_free).sum())


def _is_untied(found: InstanceData) -> Tensor:
    """Among tied scores, as a hardly trained model has, each runtime picks other boxes."""
    return torch.isclose(found.scores[:, None], found.scores, rtol=TIE, atol=0).sum(1) <= 1


def _are_alike(mask: Tensor, other: Tensor) -> bool:
    return bool((mask ^ other).count_nonzero() <= 1 + MASK_TOLERANCE * (mask | other).count_nonzero())


def _detections(predictor: Predictor, bgr: np.ndarray) -> InstanceData:
    found = predictor.run(predictor.prepare(as_loaded(bgr, predictor.loading)))
    return confident(found, predictor.classes, LOWEST_SCORE)


def _probes(model: ModelPredictor) -> Iterator[np.ndarray]:
    """Each is drawn at the network's size and enlarged by a whole factor, so that both sides resize it exactly.

    At other sizes OpenCV's fixed-point arithmetic changes some pixels by 1, and tight tolerances would not hold.
    """
    random = np.random.default_rng(0)
    for shape, factor in PROBES:
        (sample,) = model.prepare(as_loaded(np.zeros((*shape, 3), np.uint8), model.loading))['data_samples']
        across, down = sample.get('scale_factor', (1, 1))
        yield _blobs(round(shape[0] * down), round(shape[1] * across), random).repeat(factor, 0).repeat(factor, 1)


def _blobs(height: int, width: int, random: np.random.Generator) -> np.ndarray:
    """Ellipses of many sizes and colours, under noise so that no two places tie."""
    picture = np.full((height, width, 3), 150, np.uint8)
    for radius in np.geomspace(max(height, width) / 4, 4, 40):
        centre, radii = random.integers((width, height)), np.ceil(radius * random.uniform(0.5, 1, 2)).astype(int)
        cv2.ellipse(picture, centre.tolist(), radii.tolist(), 0, 0, 360, random.integers(224, size=3).tolist(), -1)
    return picture + random.integers(32, size=picture.shape, dtype=np.uint8)
