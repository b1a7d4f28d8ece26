"""Line charts, as the coordinates that the page draws in SVG."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from ..pictures.figures import COLOURS
from ..scoring import Evaluation
from ..scoring.mistakes import MIN_IOU, THRESHOLDS
from ..scoring.precision import RECALLS

WIDTH, HEIGHT = 440, 230
"""Of the area inside the axes."""
MOST_POINTS = 120
Curve = tuple[np.ndarray, np.ndarray]


class History(NamedTuple):
    """A run so far. Positions in it count `unit`s: 'epoch' or 'step'.

    Attributes:
        losses: The values of each, for every step up to `length`.
        validations: The figures at each position.
        best: The position of the weights that were kept.
    """

    unit: str
    length: float
    losses: dict[str, np.ndarray]
    validations: list[tuple[float, dict[str, float]]]
    best: float


class Line(NamedTuple):
    name: str
    colour: str
    points: list[tuple[float, float]]


class Chart(NamedTuple):
    """Ticks and the mark are (place, text)."""

    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]
    mark: tuple[float, str] | None


def training_charts(history: History) -> list[Chart]:
    losses = {name: _smoothed(values, history.length) for name, values in history.losses.items() if len(values)}
    charts = [_chart('Training loss', history.unit, losses, history.length)]
    if history.validations:
        positions = np.array([position for position, _ in history.validations])
        names = list(history.validations[-1][1])
        curves = {
            name: (positions, np.array([figures.get(name) for _, figures in history.validations], float))
            for name in names
        }
        charts.append(_chart('Validation', history.unit, curves, history.length, mark=(history.best, 'best')))
    return charts


def threshold_charts(evaluation: Evaluation) -> list[Chart]:
    mistakes, every = evaluation.mistakes, slice(None, None, 5)
    shares = dict(F1=mistakes.f1, precision=mistakes.precision, recall=mistakes.recall)
    by_score = {name: (THRESHOLDS[every], 100 * values[every]) for name, values in shares.items()}
    mark = None if mistakes.min_score is None else (mistakes.min_score, f'{mistakes.min_score:g}')
    iou, by_recall = _precision_by_recall(evaluation)
    return [
        _chart(f'Precision by recall, at IoU {iou:g}', 'recall', by_recall, 100, 100),
        _chart('F1 by score threshold', 'score threshold', by_score, 1, 100, mark),
    ]


def _precision_by_recall(evaluation: Evaluation) -> tuple[float, dict[str, Curve]]:
    """The mean over the classes, and those with the most objects."""
    curves = evaluation.curves
    level = np.abs(curves.thresholds - MIN_IOU).argmin()
    precision = 100 * curves.precision[:, 0, level]
    counts = np.bincount(evaluation.mistakes.objects.labels, minlength=len(precision))
    labels = np.argsort(-counts, kind='stable')[: np.count_nonzero(counts)]
    lines = {f'mean of {len(labels):,} classes': precision[labels].mean(axis=0)} if len(labels) > 1 else {}
    lines |= {evaluation.classes[label]: precision[label] for label in labels[: len(COLOURS) - 1]}
    return curves.thresholds[level], {name: (100 * RECALLS, values) for name, values in lines.items()}


def _smoothed(values: np.ndarray, length: float) -> Curve:
    """Means over equal stretches of the run. A step that overflowed is left out."""
    parts = np.array_split(np.asarray(values, float), min(len(values), MOST_POINTS))
    ends = np.cumsum([len(part) for part in parts]) * length / len(values)
    finite = [part[np.isfinite(part)] for part in parts]
    return ends, np.array([part.mean() if len(part) else np.nan for part in finite])


def _chart(
    title: str,
    x_label: str,
    curves: dict[str, Curve],
    right: float,
    top: float | None = None,
    mark: tuple[float, str] | None = None,
) -> Chart:
    curves = {name: (xs[np.isfinite(ys)], ys[np.isfinite(ys)]) for name, (xs, ys) in curves.items()}
    values = np.concatenate([[0], *(ys for _, ys in curves.values())])
    y_ticks = _ticks(values.min(), top or (values.max() if values.any() else 1))
    bottom, top, right = y_ticks[0], y_ticks[-1], right or 1
    x_ticks = [tick for tick in _ticks(0, right, whole=right > 2) if tick <= right]

    def across(xs: Iterable[float]) -> list[float]:
        return [round(float(WIDTH * x / right), 1) for x in xs]

    def down(ys: Iterable[float]) -> list[float]:
        return [round(float(HEIGHT * (top - y) / (top - bottom)), 1) for y in ys]

    return Chart(
        title,
        x_label,
        x_ticks=list(zip(across(x_ticks), (f'{tick:,g}' for tick in x_ticks))),
        y_ticks=list(zip(down(y_ticks), (f'{tick:,g}' for tick in y_ticks))),
        lines=[
            Line(name, colour, list(zip(across(xs), down(ys))))
            for colour, (name, (xs, ys)) in zip(COLOURS, curves.items())
        ],
        mark=mark and (across(mark[:1])[0], mark[1]),
    )


def _ticks(low: float, high: float, whole: bool = False) -> list[float]:
    """Round numbers that span the range."""
    return np.round(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high), 9).tolist()
