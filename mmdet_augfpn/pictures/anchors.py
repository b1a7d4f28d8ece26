"""Box sizes, with the anchors that should fit them."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.patches import Rectangle
from torch import Tensor

from .figures import colour, figure


class AnchorPanel(NamedTuple):
    """(A, 2) widths and heights, and for each object whether an anchor fits it."""

    anchors: Tensor
    reached: Tensor


def plot_anchors(sizes: Tensor, panels: dict[str, AnchorPanel], ratio_thr: float | None, path: Path) -> None:
    """Each named panel over the (N, 2) sizes of the objects. `ratio_thr` draws the reach of each anchor."""
    with figure(path, 10, 5) as canvas:
        row = canvas.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (name, (anchors, reached)) in zip(row, panels.items()):
            if ratio_thr:
                green = dict(facecolor=(0, 0.62, 0.45, 0.06), edgecolor=(0, 0.62, 0.45, 0.5))
                for smallest, largest in zip(anchors / ratio_thr, anchors * ratio_thr):
                    axes.add_patch(Rectangle(smallest.tolist(), *(largest - smallest).tolist(), **green))
            dots = dict(s=4, linewidths=0, rasterized=True)
            axes.scatter(*sizes[reached].T, color=colour(0), alpha=0.4, label='objects in reach', **dots)
            axes.scatter(*sizes[~reached].T, color=colour(4), label=f'out of reach: {int((~reached).sum())}', **dots)
            axes.scatter(*anchors.T, color='black', marker='+', s=60, label='anchors')
            axes.set(
                xscale='log', yscale='log', xlabel='width, pixels', ylabel='height, pixels', title=f'{name} anchors'
            )
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter('{x:g}')
            axes.legend(loc='upper left', markerscale=1.5)
