"""Runs a model that takes one size of image on images of any size."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor


def in_tiles(model: Callable[[Tensor], list[Tensor]], images: Tensor, tile: tuple[int, int]) -> list[Tensor]:
    """Pads the images (B, C, H, W) to whole tiles, and joins the maps that `model` gives for each tile on its own."""
    batch, channels, height, width = images.shape
    tile_height, tile_width = tile
    rows, columns = cells(height, tile_height), cells(width, tile_width)
    padded = F.pad(images, (0, columns * tile_width - width, 0, rows * tile_height - height))
    tiles = padded.reshape(batch, channels, rows, tile_height, columns, tile_width).permute(0, 2, 4, 1, 3, 5)

    joined = []
    for maps in model(tiles.reshape(-1, channels, tile_height, tile_width)):
        _, depth, h, w = maps.shape
        whole = maps.reshape(batch, rows, columns, depth, h, w).permute(0, 3, 1, 4, 2, 5)
        whole = whole.reshape(batch, depth, rows * h, columns * w)
        joined.append(whole[:, :, : cells(height * h, tile_height), : cells(width * w, tile_width)])
    return joined


def cells(length: int, size: int) -> int:
    """How many of this `size` cover the `length`."""
    return (length + size - 1) // size
