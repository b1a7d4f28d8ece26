"""Box sizes, with the reach of the anchors."""

from pathlib import Path

from matplotlib.patches import Rectangle
from torch import Tensor

from .figures import colour, figure


def plot_anchors(sizes: Tensor, anchor_sets: dict[str, Tensor], ratio_thr: float, path: Path) -> None:
    """One panel for each named (A, 2) set of anchors, over the (N, 2) sizes of the objects."""
    with figure(path, 10, 5) as canvas:
        panels = canvas.subplots(1, len(anchor_sets), sharex=True, sharey=True)
        for axes, (name, anchors) in zip(panels, anchor_sets.items()):
            reached = ((sizes[:, None] / anchors).log().abs().exp().amax(2) < ratio_thr).any(1)
            for anchor in anchors:
                corner, extent = ((anchor / ratio_thr).tolist(), (anchor * (ratio_thr - 1 / ratio_thr)).tolist())
                axes.add_patch(
                    Rectangle(corner, *extent, facecolor=(0, 0.62, 0.45, 0.06), edgecolor=(0, 0.62, 0.45, 0.5))
                )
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
