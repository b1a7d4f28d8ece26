"""Class names that a font can draw."""

import unicodedata
from collections.abc import Sequence
from functools import cache

from matplotlib import font_manager, ft2font

BUNDLED_FONT = 'DejaVu Sans'  # comes with matplotlib


def legible_names(classes: Sequence[str], font: str | None = None) -> list[str]:
    """Each name on one line, or `class N` where the font file lacks a glyph. By default, matplotlib's font."""
    font = font or font_manager.findfont(font_manager.FontProperties())
    names = map(one_line, classes)
    return [name if name and _has_glyphs(font, name) else f'class {label}' for label, name in enumerate(names)]


def one_line(name: str) -> str:
    """Without line breaks, and without the invisible characters that fonts have no glyph for."""
    visible = (letter for letter in ' '.join(name.split()) if unicodedata.category(letter) not in ('Cc', 'Cf'))
    return ''.join(visible)


def legible_name(classes: Sequence[str], label: int) -> tuple[str, str]:
    """The text for one class, and the file of an installed font that draws it."""
    name = one_line(classes[label])
    font = font_for(name) if name else None
    return (name, font) if font else (f'class {label}', font_manager.findfont(BUNDLED_FONT))


@cache
def font_for(text: str) -> str | None:
    """The file of an installed font that has all the glyphs, and digits too. Regular faces come first."""
    fonts = sorted(
        font_manager.fontManager.ttflist,
        key=lambda font: (
            font.style != 'normal',
            font.weight not in (400, 'normal'),
            'Sans' not in font.name,
            font.fname,
        ),
    )
    files = [font_manager.findfont(BUNDLED_FONT), *(font.fname for font in fonts if not _draws_placeholders(font.name))]
    return next((str(file) for file in files if _has_glyphs(file, text + ' 0123456789.')), None)


def _draws_placeholders(family: str) -> bool:
    return family.replace(' ', '').lstrip('.').lower().startswith(('lastresort', 'adobeblank', 'adobenotdef'))


def _has_glyphs(file: str, text: str) -> bool:
    try:
        font = ft2font.FT2Font(str(file))
    except (OSError, RuntimeError):  # removed since matplotlib listed it
        return False
    return font.scalable and all(font.get_char_index(ord(letter)) for letter in text)
