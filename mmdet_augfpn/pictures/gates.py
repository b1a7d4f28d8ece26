"""How Soft RoI Selection uses the pyramid's levels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .figures import colour, draw_box, figure
from .names import legible_text

MOST_BOXES = 12


class LevelUse(Protocol):
    """For N detections and L levels."""

    @property
    def sizes(self) -> Tensor:
        """(N,) square roots of the areas."""

    @property
    def fpn_level(self) -> Tensor:
        """(N,) the one level that FPN would read."""

    @property
    def gates(self) -> Tensor:
        """(N, L) mean gates."""

    @property
    def shares(self) -> Tensor:
        """(N, L) shares of the features, which sum to 1."""


def _level_names(strides: Sequence[int]) -> list[str]:
    return [f'P{int(np.log2(stride))}' for stride in strides]


def plot_level_shares(
    image: np.ndarray, boxes: Tensor, labels: list[str], use: LevelUse, strides: Sequence[int], path: Path
) -> None:
    """An RGB image with numbered detections, beside a bar for each that shows what its levels contribute."""
    by_size = use.sizes.argsort()
    shown = by_size[torch.linspace(0, len(by_size) - 1, min(len(by_size), MOST_BOXES)).round().long()]
    shares, rows = use.shares[shown].numpy(), np.arange(len(shown))
    starts = shares.cumsum(1) - shares
    with figure(path, 11, 4.6) as canvas:
        picture, bars = canvas.subplots(1, 2, width_ratios=[1.2, 1])
        picture.imshow(image, extent=(0, image.shape[1], image.shape[0], 0), interpolation='bicubic')
        picture.set_axis_off()
        for number, index in enumerate(shown.tolist(), 1):
            ink = colour(int(use.fpn_level[index]))
            draw_box(picture, boxes[index], ink, 1.8)
            tag = dict(facecolor=ink, linewidth=0, pad=1.5)
            picture.text(
                *boxes[index, :2].tolist(), str(number), color='white', size=9, weight='bold', va='top', bbox=tag
            )
        for level, name in enumerate(_level_names(strides)):
            bars.barh(rows, 100 * shares[:, level], left=100 * starts[:, level], color=colour(level), label=name)
        fpn = use.fpn_level[shown].numpy()
        middles = 100 * (starts + shares / 2)[rows, fpn]
        bars.scatter(middles, rows, color='white', edgecolor='black', zorder=3, label="FPN's only level")
        captions = [f'{legible_text(labels[index])[:40]}, {use.sizes[index]:.0f} px' for index in shown.tolist()]
        bars.set_yticks(rows, [f'{number}  {caption}' for number, caption in enumerate(captions, 1)])
        bars.set(xlim=(0, 100), ylim=(max(len(shown), 6) - 0.4, -0.6), xlabel="share of the detection's features, %")
        bars.legend(ncols=len(strides) + 1, loc='lower right', bbox_to_anchor=(1, 1), columnspacing=1, handlelength=1)


def plot_gates_by_size(use: LevelUse, strides: Sequence[int], finest_scale: float, path: Path) -> None:
    """The mean gate of each level, in half-octaves of object size, beside FPN's hard rule."""
    steps = (2 * use.sizes.clamp(min=1).log2()).round()
    present = steps.unique()
    sizes, means = 2 ** (present / 2), torch.stack([use.gates[steps == step].mean(0) for step in present])
    span = np.geomspace(
        min(float(sizes[0]), finest_scale), max(float(sizes[-1]), finest_scale * 2 ** len(strides)), 400
    )
    rule = np.log2(span / finest_scale).clip(0, len(strides) - 1).astype(int)
    with figure(path, 10, 3.6) as canvas:
        soft, hard = canvas.subplots(1, 2, sharex=True, sharey=True)
        for level, name in enumerate(_level_names(strides)):
            soft.plot(sizes, means[:, level], 'o-', color=colour(level), label=name)
            hard.fill_between(span, rule == level, color=colour(level), alpha=0.6, linewidth=0, step='mid')
        soft.set(title=f'AugFPN: learnt gates of {len(use.sizes)} detections', ylabel='mean gate')
        hard.set(title='FPN: one level, by size')
        for axes in (soft, hard):
            axes.set_xscale('log', base=2)
            axes.xaxis.set_major_formatter('{x:g}')
            axes.set_xlabel("object size at the network's input, pixels")
        soft.legend(loc='center right')
