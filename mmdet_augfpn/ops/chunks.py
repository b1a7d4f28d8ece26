"""Bounds the memory of a computation over all pairs of two sets, such as objects and anchors."""

MAX_PAIRS = 2**22
"""An IoU takes some 40 bytes a pair while it is computed, so this is about 170 MB."""


def row_chunks(rows: int, columns: int) -> list[slice]:
    """Cuts the rows of a matrix into slices of at most `MAX_PAIRS` entries, or of one row."""
    height = max(MAX_PAIRS // max(columns, 1), 1)
    return [slice(first, min(first + height, rows)) for first in range(0, rows, height)]
