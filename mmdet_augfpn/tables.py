"""Markdown tables."""

import re
from collections.abc import Iterable, Sequence


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown. Pass a user's text through `as_text` first."""
    lines = [header, ['---'] * len(header), *rows]
    return ''.join(f'| {" | ".join(cells)} |\n' for cells in lines)


def as_text(name: str) -> str:
    """Markdown, on one line, that shows `name` as it is."""
    return re.sub(r'([\\|*<>\[\]`])', r'\\\1', ' '.join(name.split()))
