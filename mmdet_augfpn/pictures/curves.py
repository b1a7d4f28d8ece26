"""Learning curves."""

from pathlib import Path

import numpy as np

from .figures import colour, figure
from .names import legible_text


def plot_curves(runs: dict[str, list[dict]], path: Path) -> None:
    """AP and AP50 by epoch: each config's mean, and the range of its seeds."""
    with figure(path, 10, 4) as canvas:
        for axes, metric in zip(canvas.subplots(1, 2), ('AP', 'AP50')):
            lines = []
            for index, seeds in enumerate(runs.values()):
                curves = [{point['epoch']: point[metric] or 0 for point in run['curve']} for run in seeds]
                epochs = sorted(set.intersection(*map(set, curves)))
                values = np.array([[curve[epoch] for epoch in epochs] for curve in curves])
                lines += axes.plot(epochs, values.mean(0), 'o-', color=colour(index), markersize=3)
                axes.fill_between(epochs, values.min(0), values.max(0), color=colour(index), alpha=0.2, linewidth=0)
            axes.set(xlabel='epoch', ylabel=f'validation {metric}')
            axes.grid(alpha=0.3)
        axes.legend(lines, [legible_text(name) for name in runs], loc='lower right')
