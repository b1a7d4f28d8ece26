"""The figures that the terminal and the page share."""

from typing import NamedTuple

import numpy as np

from ..scoring import Evaluation, Scores

_PREFIXES = dict(bbox='', segm='Mask ')
_NAMES = dict(mAP='AP', mAP_50='AP50', mAP_75='AP75', mAP_s='AP small', mAP_m='AP medium', mAP_l='AP large')


class ClassRow(NamedTuple):
    """Shares are in percent, and NaN where there is nothing to divide by."""

    name: str
    objects: int
    aps: dict[str, float]
    precision: float
    recall: float
    missed: int
    false_alarms: int


def main_figures(scores: Scores, brief: bool = False) -> dict[str, float]:
    """COCO's in percent, under their usual names. Those of other metrics, as they are."""
    if not scores.evaluations:
        return {name: value for name, value in scores.numbers.items() if not brief or scores.headline in (name, None)}
    return {
        _PREFIXES[evaluation.kind] + name: 100 * evaluation.figures[key] if evaluation.figures[key] >= 0 else np.nan
        for evaluation in scores.evaluations
        for key, name in list(_NAMES.items())[: 2 if brief else None]
    }


def class_rows(evaluations: list[Evaluation]) -> list[ClassRow]:
    """The counts are those of the first evaluation, at its threshold of best F1."""
    classes, mistakes = evaluations[0].classes, evaluations[0].mistakes
    aps = {
        _PREFIXES[evaluation.kind] + name: 100 * evaluation.curves.class_aps(iou)
        for evaluation in evaluations
        for name, iou in dict(AP=None, AP50=0.5).items()
    }
    labels = mistakes.objects.labels, mistakes.found.labels, mistakes.found.labels[mistakes.is_hit]
    counts = np.stack([np.bincount(one, minlength=len(classes)) for one in labels], axis=1).tolist()
    return [
        ClassRow(
            name=classes[label],
            objects=objects,
            aps={name: float(values[label]) for name, values in aps.items()},
            precision=100 * hits / reported if reported else np.nan,
            recall=100 * hits / objects if objects else np.nan,
            missed=objects - hits,
            false_alarms=reported - hits,
        )
        for label, (objects, reported, hits) in enumerate(counts)
    ]


def points(value: float) -> str:
    return '-' if np.isnan(value) else f'{value:.1f}'


def figure_texts(scores: Scores, brief: bool = False) -> dict[str, str]:
    figures = main_figures(scores, brief)
    return {name: points(value) if scores.evaluations else f'{value:.4g}' for name, value in figures.items()}
