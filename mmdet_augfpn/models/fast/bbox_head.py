"""The two-FC box head, with its large products done by the CPU library that does the convolutions."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import Shared2FCBBoxHead
from mmdet.registry import MODELS
from torch import Tensor, nn


class _PointwiseLinear(nn.Linear):
    """On x86, torch gives matrix products to MKL, which runs at half speed on AMD, and convolutions to oneDNN."""

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != 'cpu' or not torch.backends.mkl.is_available() or x.dtype != torch.float32 or not len(x):
            return super().forward(x)
        pixels = x.reshape(1, len(x), 1, -1).permute(0, 3, 1, 2)  # one channels-last image, a pixel for each RoI
        return F.conv2d(pixels, self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1).reshape(len(x), -1)


@MODELS.register_module()
class FastShared2FCBBoxHead(Shared2FCBBoxHead):
    """`Shared2FCBBoxHead`. On a GPU it runs the same code."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.shared_fcs: Any = nn.ModuleList(_PointwiseLinear(*fc.weight.shape[::-1]) for fc in self.shared_fcs)
