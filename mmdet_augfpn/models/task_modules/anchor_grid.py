"""A generator's anchors for the feature maps of a batch, made once for each size of maps."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from mmdet.models.task_modules import AnchorGenerator
from torch import Tensor

from ...ops import is_being_traced, upload
from ..padded import PaddedBatch, sizes_of


class AnchorGrid(NamedTuple):
    """All N anchors of an image, in the order level, y, x, anchor. The tensors are shared: never change them."""

    anchors: Tensor
    """(N, 4)."""
    cell_corners: Tensor
    """(2, N): the y and x, in pixels, at which each anchor's cell begins."""
    featmap_sizes: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, generator: AnchorGenerator, maps: Sequence[Tensor]) -> 'AnchorGrid':
        """For (B, C, H, W) `maps`, on their device. It traces."""
        sizes, device = tuple((level.shape[2], level.shape[3]) for level in maps), maps[0].device
        return _made(generator, sizes, device) if is_being_traced() else _remembered(generator, sizes, device)

    def allowed(self, batch: PaddedBatch, border: float) -> Tensor:
        """(B, N): the anchors that training uses.

        Their cells lie within the image's own `pad_shape`. Unless `border` is negative, they reach at most that many
        pixels over the image's edges.
        """
        pad_shapes = sizes_of(batch.samples, self.anchors.device, 'pad_shape')
        in_rows, in_columns = (self.cell_corners < pad_shapes[:, :, None]).unbind(1)
        if border < 0:
            return in_rows & in_columns
        x1, y1, x2, y2 = self.anchors.T
        height, width = (batch.image_sizes + border).T[:, :, None]
        return in_rows & in_columns & (torch.minimum(x1, y1) >= -border) & (x2 < width) & (y2 < height)


def _made(generator: AnchorGenerator, sizes: tuple[tuple[int, int], ...], device: torch.device) -> AnchorGrid:
    corners = []
    for (height, width), (step_x, step_y), count in zip(sizes, generator.strides, generator.num_base_priors):
        y = (torch.arange(height, device=device) * step_y)[:, None, None].expand(height, width, count)
        x = (torch.arange(width, device=device) * step_x)[None, :, None].expand(height, width, count)
        corners.append(torch.stack([y, x]).flatten(1))
    return AnchorGrid(torch.cat(generator.grid_priors(sizes, device=device)), torch.cat(corners, dim=1).float(), sizes)


@lru_cache(maxsize=8)  # 6 MB each at 800 x 1333
def _remembered(generator: AnchorGenerator, sizes: tuple[tuple[int, int], ...], device: torch.device) -> AnchorGrid:
    with torch.inference_mode(False):  # or training could not use what inference has made
        grid = _made(generator, sizes, torch.device('cpu'))
        return AnchorGrid(upload(grid.anchors, device), upload(grid.cell_corners, device), sizes)
