"""One scoring of one data set."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import NamedTuple

from .instances import Detections, Objects
from .mistakes import Mistakes, find_mistakes
from .precision import Curves

_HEADLINES = ('bbox_mAP', 'segm_mAP', 'mAP', 'bbox_AP', 'segm_AP', 'PQ', 'AP', 'AR@1000', 'AR@100')
"""Of the figures that MMDetection's metrics give, those that rank models, the most telling first."""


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


class Scores(NamedTuple):
    """What an evaluator returned, and the evaluations behind that. Only COCO's metrics have them, on rank 0."""

    metrics: dict
    evaluations: list[Evaluation]

    @classmethod
    def of(cls, metrics: dict, evaluator: object) -> 'Scores':
        own = [getattr(metric, 'evaluations', []) for metric in getattr(evaluator, 'metrics', [])]
        return cls(dict(metrics), next(filter(None, own), []))

    @property
    def numbers(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.metrics.items() if isinstance(value, Real)}

    @property
    def headline(self) -> str | None:
        """The name of the metric that says most; None if none is known to grow as a model improves."""
        names = (name for wanted in _HEADLINES for name in self.numbers if name.rpartition('/')[2] == wanted)
        return next(names, None)

    @property
    def min_score(self) -> float | None:
        """The score threshold of best F1."""
        return self.evaluations[0].mistakes.min_score if self.evaluations else None
