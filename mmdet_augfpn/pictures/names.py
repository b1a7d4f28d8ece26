"""Class names that a font can draw. Where none can, a class goes by its number."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import PIL.features
from matplotlib import font_manager, ft2font

BUNDLED_FONT = 'DejaVu Sans'  # comes with matplotlib
_PLACEHOLDER_FONTS = ('lastresort', 'adobeblank', 'adobenotdef')  # these have a box, or a blank, for every letter


def legible_names(classes: Sequence[str]) -> list[str]:
    """For matplotlib's default font: each name on one line, or `class N`."""
    font = font_manager.findfont(font_manager.FontProperties())
    names = map(one_line, classes)
    return [name if name and can_draw(font, name) else f'class {label}' for label, name in enumerate(names)]


def legible_name(classes: Sequence[str], label: int) -> str:
    """For the pictures of this package, which use any installed font: the name on one line, or `class N`."""
    name = one_line(classes[label])
    return name if name and font_for(name) else f'class {label}'


def legible_text(text: str) -> str:
    """For a name that has no number: as it is, or with escapes such as \\u87ba if no installed font can draw it."""
    text = one_line(text)
    return text if font_for(text) else text.encode('ascii', 'backslashreplace').decode()


@cache
def font_for(text: str) -> str | None:
    """The file of an installed font that can draw the text, and numbers beside it."""
    needed = text + ' 0123456789.,'
    bundled = font_manager.findfont(BUNDLED_FONT)
    if can_draw(bundled, needed):
        return str(bundled)
    return next((file for file in _installed_fonts() if can_draw(file, needed)), None)


def can_draw(file: str, text: str) -> bool:
    if _needs_shaping(text) and not (PIL.features.check('raqm') and hasattr(ft2font, '__libraqm_version__')):
        return False
    try:
        font = ft2font.FT2Font(str(file))
    except (OSError, RuntimeError):
        return False
    is_placeholder = font.family_name.replace(' ', '').lstrip('.').lower().startswith(_PLACEHOLDER_FONTS)
    return font.scalable and not is_placeholder and all(font.get_char_index(ord(letter)) for letter in text)


@cache
def _installed_fonts() -> list[str]:
    """Plain faces first. Asks the system, since matplotlib's own list lacks fonts that were installed after it."""
    files = sorted(font_manager.findSystemFonts())
    styles = ('bold', 'italic', 'oblique', 'light', 'thin', 'black', 'serif', 'mono')
    return sorted(files, key=lambda file: sum(style in file.lower() for style in styles))


def _needs_shaping(text: str) -> bool:
    """Arabic, Hebrew and the Indic scripts come out in the wrong order if they are drawn letter by letter."""
    return any(
        unicodedata.bidirectional(letter) in ('R', 'AL') or unicodedata.category(letter) == 'Mc' for letter in text
    )


def one_line(name: str) -> str:
    """Without line breaks, and without the invisible characters that fonts have no glyph for."""
    return ''.join(letter for letter in ' '.join(name.split()) if unicodedata.category(letter) not in ('Cc', 'Cf'))
