"""Box sizes, with the anchors that should fit them."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from .figures import colour, draw_box, figure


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
                for smallest, largest in zip(anchors / ratio_thr, anchors * ratio_thr):
                    draw_box(axes, [*smallest, *largest], '#009e7380', 1, fill=True, facecolor='#009e730f')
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
