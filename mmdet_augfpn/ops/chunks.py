"""Bounds the memory of a computation over all pairs of two sets, such as objects and anchors."""

from collections.abc import Sequence

import torch

MAX_PAIRS = 2**22
"""An IoU takes some 40 bytes a pair while it is computed, so this is about 170 MB."""

SMALLER_ON_A_CPU, LARGER_ON_A_GPU = 4, 8
"""For `box_iou`, which takes 16 bytes a pair: a chunk fits a CPU's cache, and takes about 540 MB of a GPU."""


def row_chunks(rows: int, columns: int) -> list[slice]:
    """Cuts the rows of a matrix into slices of at most `MAX_PAIRS` entries, or of one row."""
    height = max(MAX_PAIRS // max(columns, 1), 1)
    return [slice(first, min(first + height, rows)) for first in range(0, rows, height)]


def padded_chunks(counts: Sequence[int], columns: int, device: torch.device) -> list[tuple[slice, slice]]:
    """Cuts a padded (B, rows, `columns`) table, in which image b has `counts[b]` rows, into slices of images and rows.

    A GPU pays for each launch, so it gets all images at once. A CPU pays for each pair, so it is spared the padding.
    """
    if device.type == 'cpu':
        by_image = (row_chunks(count, columns * SMALLER_ON_A_CPU) for count in counts)
        return [(slice(image, image + 1), rows) for image, chunks in enumerate(by_image) for rows in chunks]
    return [(slice(None), rows) for rows in row_chunks(max(counts), len(counts) * columns // LARGER_ON_A_GPU)]
