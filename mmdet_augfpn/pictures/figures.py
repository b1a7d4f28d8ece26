"""What the plots share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ..files import whole_file

COLOURS = ('#0072b2', '#e69f00', '#009e73', '#cc79a7', '#d55e00', '#56b4e9', '#7f3c8d', '#555555')
_STYLE = {'text.parse_math': False, 'axes.spines.top': False, 'axes.spines.right': False, 'legend.frameon': False}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure, sized in inches, that is saved when the block ends. Names in it are plain text, never TeX."""
    with matplotlib.rc_context(_STYLE), whole_file(path) as partial:
        canvas = Figure((width, height), layout='constrained')
        yield canvas
        canvas.savefig(partial, dpi=100)


def draw_box(axes: Any, box: Any, ink: Any, width: float, **style: Any) -> None:
    x1, y1, x2, y2 = map(float, box)
    axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, edgecolor=ink, linewidth=width, **{'fill': False, **style}))
