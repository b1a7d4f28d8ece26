"""The rules by which the small-data recipes choose their settings. Each may build on those before it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mmengine import ConfigDict

from ..data.statistics import Statistics

FINEST_STRIDE, COARSEST_STRIDE = 4, 64
MOST_ENLARGEMENT = 1.5
SMALL_OBJECT, LARGEST_INPUT = 12, 2048
"""The input outgrows the recipe's range, up to the second, rather than leave the median object below the first."""
LOST_OBJECT = 4
"""Objects of fewer pixels fit no anchor."""


class Facts(NamedTuple):
    data: Statistics
    recipe: ConfigDict
    """Its `fit_to_data`."""
    chosen: dict
    """The settings so far, whether fitted or the user's."""

    def object_sizes(self) -> np.ndarray:
        """The square root of each object's area, in pixels of the input."""
        return np.sqrt(self.data.sizes.prod(axis=1)) * self.input_side()

    def input_side(self) -> float:
        return float(np.max(self.chosen.get('input_size') or self.recipe.settings.input_size))

    def objects_in_a_full_image(self) -> float:
        return float(np.percentile(self.data.objects, 95))


def input_size(facts: Facts) -> tuple[int, int]:
    """The median object gets the recipe's `object_size`. Even an enlarged image helps, as the strides are fixed."""
    share = np.median(np.sqrt(facts.data.sizes.prod(axis=1)))
    least, most = facts.recipe.input_range
    most = _rounded(SMALL_OBJECT / share, 32, most, LARGEST_INPUT)
    wanted = min(facts.recipe.object_size / share, MOST_ENLARGEMENT * np.median(facts.data.long_sides))
    side = _rounded(wanted, 32, least, most)
    if share * side < LOST_OBJECT:
        raise ValueError(
            f'The objects are too small to learn: at an input of {side} pixels, the median one has {share * side:.1f}. '
            f'Cut the images into tiles, or train with --imgsz {math.ceil(SMALL_OBJECT / share)}.'
        )
    return side, side


def crop_size(facts: Facts) -> tuple[int, int]:
    """It holds nine objects in ten, and the median one of each class. What it never shows whole is not learnt."""
    lengths, labels = facts.data.sizes.max(axis=1) * facts.input_side(), facts.data.labels
    classes, counts = np.unique(labels, return_counts=True)
    medians = [np.median(lengths[labels == label]) for label in classes[counts >= 5]]  # a stray box decides nothing
    wanted = 32 * math.ceil(max([np.percentile(lengths, 90), *medians]) / 32)
    side = _rounded(wanted, 32, facts.recipe.least_crop, facts.recipe.input_range[1])
    return side, side


def anchor_ratios(facts: Facts) -> list[float]:
    """Height over width: the median object's, and a flat and a tall one that differ from it by half or more."""
    widths, heights = facts.data.sizes.T
    flat, median, tall = np.percentile(heights / widths, [15, 50, 85])
    return [float(f'{ratio:.2g}') for ratio in (min(flat, median / 1.5), median, max(tall, median * 1.5))]


def anchor_scales(facts: Facts) -> list[int]:
    """In strides. The finest anchors suit the small objects, as long as the coarsest still reach the large ones."""
    small, large = np.percentile(facts.object_sizes(), [20, 99.5])
    return [max(_rounded(small / FINEST_STRIDE, 1, 2, 4), math.ceil(large / (1.6 * COARSEST_STRIDE)))]


def size_rule(facts: Facts) -> int:
    """FPN's 56 pixels belong to inputs of 800. On small ones they would send nearly every RoI to P2."""
    return _rounded(56 * facts.input_side() / 800, 4, 24, 56)


def proposals(facts: Facts) -> int:
    return _rounded(5 * facts.objects_in_a_full_image(), 50, facts.recipe.least_proposals, 2000)


def candidates(facts: Facts) -> int:
    """The anchors of each level that go into NMS."""
    return 2 * facts.chosen.get('proposals', facts.recipe.least_proposals)


def sampled_rois(facts: Facts) -> int:
    return _rounded(0.6 * facts.chosen.get('proposals', facts.recipe.least_proposals), 32, 64, 512)


def class_loss_weight(facts: Facts) -> float:
    """Among many classes, most mistakes are of the class, while the box loss would still lead the gradient."""
    return min(round(1 + math.log(len(np.unique(facts.data.labels)), 4), 1), 3.0)


def epochs(facts: Facts) -> int:
    """Four times the images get twice the steps."""
    return _rounded(facts.recipe.epochs_for_100_images * math.sqrt(100 / len(facts.data.objects)), 1, 1, 100)


def val_interval(facts: Facts) -> int:
    """At most about four validations, since on a CPU each costs as much as training on that many images."""
    return max(2, math.ceil(facts.chosen.get('epochs', 1) / 4))


def _rounded(value: float, step: int, least: int, most: int) -> int:
    return min(max(step * round(value / step), least), most)


RULES: dict[str, Callable[[Facts], object]] = {
    rule.__name__: rule
    for rule in (
        input_size,
        crop_size,
        anchor_ratios,
        anchor_scales,
        size_rule,
        proposals,
        candidates,
        sampled_rois,
        class_loss_weight,
        epochs,
        val_interval,
    )
}
