"""The cells and anchors that labelled objects activate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

from .figures import colour, draw_box, figure


class GridRule(Protocol):
    """A rule that matches objects to the cells of L levels, each with A anchors."""

    strides: Tensor  # (L, 2)
    origins: Tensor  # (L, 2), the corner of each level's first cell
    anchor_sizes: Tensor  # (L, A, 2)

    def match(self, gt_bboxes: Tensor, featmap_sizes: Sequence[tuple[int, int]]) -> tuple[Tensor, ...]:
        """The object, level, anchor, row and column of each match."""


def plot_cells(image: np.ndarray, boxes: Tensor, assigner: GridRule, sizes: Sequence, path: Path) -> None:
    """One panel a level, over an RGB image."""
    height, width = image.shape[:2]
    rows, columns = (1, len(sizes)) if len(sizes) <= 3 else (2, 3)
    with figure(path, 4.4 * columns, rows * (4.4 * height / width + 0.5) + 0.3) as canvas:
        for place, level in enumerate(assigner.strides[:, 0].argsort().tolist(), 1):
            axes = canvas.add_subplot(rows, columns, place)
            axes.imshow(image, extent=(0, width, height, 0), alpha=0.55, interpolation='bicubic')
            draw_level(axes, boxes, assigner, sizes, level)
            axes.set(xlim=(0, width), ylim=(height, 0))
        canvas.supxlabel(
            'solid: object    dotted: its anchors    filled: its cells    grey: no anchor on this level', size=10
        )


def draw_level(axes: Axes, boxes: Tensor, assigner: GridRule, sizes: Sequence, level: int) -> None:
    matches = torch.stack(assigner.match(boxes, sizes), dim=1)
    matches, stride, origin = (matches[matches[:, 1] == level], assigner.strides[level], assigner.origins[level])
    for axis, lines in enumerate((axes.axvline, axes.axhline)):
        for edge in range(sizes[level][1 - axis] + 1):
            lines(float(origin[axis] + edge * stride[axis]), color='black', alpha=0.12, linewidth=0.5)
    for index, box in enumerate(boxes):
        own, centre = matches[matches[:, 0] == index], (box[:2] + box[2:]) / 2
        ink = colour(index % 7) if len(own) else 'grey'
        draw_box(axes, box, ink, 1.4 if len(own) else 0.7)
        for cell in {(x, y) for y, x in own[:, 3:].tolist()}:
            corner = origin + torch.tensor(cell) * stride
            draw_box(axes, [*corner, *(corner + stride)], 'white', 0.6, fill=True, facecolor=ink, alpha=0.65)
        for size in assigner.anchor_sizes[level, own[:, 2].unique()]:
            draw_box(axes, [*(centre - size / 2), *(centre + size / 2)], ink, 0.7, linestyle=':')
        axes.plot(*centre.tolist(), '.', color='black', markersize=3)
    positives = '1 positive' if len(matches) == 1 else f'{len(matches)} positives'
    axes.set(title=f'stride {stride[0]:g}: {positives}', xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
