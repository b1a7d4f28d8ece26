"""What the plots share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from ..files import whole_file
from .names import can_draw, font_for

COLOURS = ('#0072b2', '#e69f00', '#009e73', '#cc79a7', '#d55e00', '#56b4e9', '#7f3c8d', '#555555')
_STYLE = {'text.parse_math': False, 'axes.spines.top': False, 'axes.spines.right': False, 'legend.frameon': False}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure, sized in inches, that is saved when the block ends.

    Names in it are plain text, never TeX, and get an installed font that has their glyphs.
    """
    with matplotlib.rc_context(_STYLE), whole_file(path) as partial:
        canvas = Figure((width, height), layout='constrained')
        yield canvas
        for text in canvas.findobj(Text):
            _choose_font(text)
        canvas.savefig(partial, dpi=100)


def _choose_font(text: Text) -> None:
    words, font = text.get_text(), text.get_fontproperties().copy()
    if not words.isascii() and not can_draw(font_manager.findfont(font), words) and (file := font_for(words)):
        font.set_file(file)
        text.set_fontproperties(font)


def draw_box(axes: Axes, box: Iterable, ink: str, width: float, **style: object) -> None:
    x1, y1, x2, y2 = map(float, box)
    patch = Rectangle((x1, y1), x2 - x1, y2 - y1, edgecolor=ink, linewidth=width, fill=False)
    patch.update(style)
    axes.add_patch(patch)
