"""A 3x3 convolution with a quarter of the multiplications (Lavin and Gray, CVPR 2016).

Each 4x4 tile of the output depends on a 6x6 patch of the input. With three fixed matrices,

    tile = TO_TILE @ (sum over input channels of (FROM_KERNEL @ kernel) * (FROM_PATCH @ patch))

so the sum over channels is 36 matrix products, where the plain convolution takes 16 * 9. In float32 the result is off
by some 1e-5 of its scale. Maps are (B, H, W, C) here, and are taken a band at a time, which stays in the CPU's cache.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .constants import cached_on_device

TILE, KERNEL, PATCH = 4, 3, 6
POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)
"""With infinity, where the polynomials are evaluated. These round less than the usual 0, 1, -1, 2, -2."""
TILES_IN_A_BAND = 384


class _Transforms(NamedTuple):
    from_kernel: Tensor  # (36, 9)
    from_patch: Tensor  # (36, 36)
    to_tile: Tensor  # (16, 36)


def count_tiles(images: int, height: int, width: int) -> int:
    return images * _tiles_along(height) * _tiles_along(width)


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor) -> None:
    """Writes to `out` (B, H, W, O) the convolution of `x` (B, H, W, C) with `weight` (O, C, 3, 3), padded by 1."""
    transforms, (outputs, inputs) = _transforms(x.dtype, x.device), weight.shape[:2]
    kernels = (transforms.from_kernel @ weight.reshape(-1, KERNEL**2).T).view(-1, outputs, inputs).transpose(1, 2)
    for images, rows in _bands(x):
        band = out[images, rows]
        count, height, width, _ = band.shape
        products = torch.bmm(_transformed_patches(x[images], rows), kernels)  # (36, tiles, O)
        tiles = (transforms.to_tile @ products.flatten(1)).view(TILE, TILE, count, _tiles_along(height), -1, outputs)
        pixels = tiles.permute(2, 3, 0, 4, 1, 5).reshape(count, -1, TILE * _tiles_along(width), outputs)
        torch.add(pixels[:, :height, :width], 0 if bias is None else bias, out=band)


def weight_gradient(x: Tensor, grad: Tensor) -> Tensor:
    """(O, C, 3, 3), from the input (B, H, W, C) and the output's gradient (B, H, W, O)."""
    transforms, inputs, outputs = _transforms(x.dtype, x.device), x.shape[3], grad.shape[3]
    kernels = x.new_zeros(PATCH**2, outputs, inputs)
    for images, rows in _bands(x):
        band = grad[images, rows]
        tiles = _windows(F.pad(band, (0, 0, 0, -band.shape[2] % TILE, 0, -band.shape[1] % TILE)), TILE)
        products = (transforms.to_tile.T @ tiles).view(PATCH**2, -1, outputs)
        kernels.baddbmm_(products.transpose(1, 2), _transformed_patches(x[images], rows))
    return (kernels.flatten(1).T @ transforms.from_kernel).view(outputs, inputs, KERNEL, KERNEL)


def _bands(x: Tensor) -> Iterator[tuple[slice, slice]]:
    """Slices of images and of rows: several small images whole, or some rows of a large one."""
    count, height, width, _ = x.shape
    images = max(TILES_IN_A_BAND // count_tiles(1, height, width), 1)
    bands_an_image = math.ceil(count_tiles(1, height, width) / TILES_IN_A_BAND)
    rows = TILE * math.ceil(_tiles_along(height) / bands_an_image)
    for image in range(0, count, images):
        for top in range(0, height, rows):
            yield slice(image, image + images), slice(top, min(top + rows, height))


def _transformed_patches(x: Tensor, rows: slice) -> Tensor:
    """(36, tiles, C) for the output's `rows`."""
    _, height, width, channels = x.shape
    top, bottom = rows.start - 1, rows.start + TILE * _tiles_along(rows.stop - rows.start) + 1
    padding = (0, 0, 1, 1 + -width % TILE, max(-top, 0), max(bottom - height, 0))
    patches = _windows(F.pad(x[:, max(top, 0) : bottom], padding), PATCH)
    return (_transforms(x.dtype, x.device).from_patch @ patches).view(PATCH**2, -1, channels)


def _windows(x: Tensor, size: int) -> Tensor:
    """(size * size, tiles * C): a square window at each tile."""
    return x.unfold(1, size, TILE).unfold(2, size, TILE).permute(4, 5, 0, 1, 2, 3).reshape(size**2, -1)


def _tiles_along(pixels: int) -> int:
    return math.ceil(pixels / TILE)


@cached_on_device
def _transforms(dtype: torch.dtype, device: torch.device) -> _Transforms:
    """Toom and Cook's product of polynomials (evaluate, multiply, interpolate), transposed, along both axes."""

    def evaluation(coefficients: int) -> Tensor:
        at_points = [[point**power for power in range(coefficients)] for point in POINTS]
        at_infinity = [0] * (coefficients - 1) + [1]
        return torch.tensor([*at_points, at_infinity], dtype=torch.float64, device=device)

    interpolation = F.hardshrink(evaluation(PATCH).inverse(), 1e-12)  # exact zeros: tiny products are slow
    along_one_axis = evaluation(KERNEL), interpolation.T, evaluation(TILE).T
    return _Transforms(*(torch.kron(m.contiguous(), m.contiguous()).to(dtype) for m in along_one_axis))
