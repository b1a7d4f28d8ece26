"""One scoring of one data set."""

from dataclasses import dataclass
from functools import cached_property

from .instances import Detections, Objects
from .mistakes import Mistakes, find_mistakes
from .precision import Curves


@dataclass(frozen=True)
class Evaluation:
    """
    Attributes:
        kind: 'bbox' or 'segm'.
        classes, files: The name of each label and the path of each image; None for an image that was not run.
        figures: COCO's, from 0 to 1, under MMDetection's names: mAP, mAP_50 and so on. -1 for want of objects.
        curves: Those behind `figures['mAP']`.
    """

    kind: str
    classes: list[str]
    files: list[str | None]
    found: Detections
    objects: Objects
    figures: dict[str, float]
    curves: Curves

    @cached_property
    def mistakes(self) -> Mistakes:
        return find_mistakes(self.found, self.objects)
