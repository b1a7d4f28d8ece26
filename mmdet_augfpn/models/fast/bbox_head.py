"""The two-FC box head, with its large products done by the CPU library that does the convolutions."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import Shared2FCBBoxHead
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops import is_being_traced, prefers_products


class _PointwiseLinear(nn.Linear):
    """On x86, torch gives matrix products to MKL, which leaves out AVX-512 on AMD, and convolutions to oneDNN."""

    def forward(self, x: Tensor) -> Tensor:
        goes_to_mkl = x.device.type == 'cpu' and x.dtype == torch.float32 and torch.backends.mkl.is_available()
        if not goes_to_mkl or prefers_products(x) or is_being_traced() or not len(x):
            return super().forward(x)
        pixels = x.reshape(1, len(x), 1, -1).permute(0, 3, 1, 2)  # one channels-last image, a pixel for each RoI
        return F.conv2d(pixels, self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1).reshape(len(x), -1)


@MODELS.register_module()
class FastShared2FCBBoxHead(Shared2FCBBoxHead):
    """`Shared2FCBBoxHead`. On a GPU it runs the same code."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for index, fc in enumerate(self.shared_fcs):
            self.shared_fcs[index] = _PointwiseLinear(fc.in_features, fc.out_features)
