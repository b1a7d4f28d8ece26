"""Connects MMDetection's RoI extractors to `pyramid_roi_align`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmcv.ops import RoIAlign
from mmdet.models.roi_heads import BaseRoIExtractor, SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor
from torchvision.ops import roi_align

from ...ops import pyramid_roi_align
from ..limits import UnsupportedSetting


@dataclass(frozen=True)
class Pooler:
    """`pyramid_roi_align` with its settings bound."""

    output_size: tuple[int, int]
    strides: Sequence[float]
    sampling_ratio: int = 2
    aligned: bool = True
    triton: bool = False

    @classmethod
    def like(cls, extractor: BaseRoIExtractor, triton: bool = False) -> 'Pooler':
        layer = extractor.roi_layers[0]
        if type(layer) is not RoIAlign or layer.pool_mode != 'avg':
            raise UnsupportedSetting(f"roi_layer must be RoIAlign with pool_mode='avg', not {type(layer).__name__}.")
        return cls(layer.output_size, extractor.featmap_strides, layer.sampling_ratio, layer.aligned, triton)

    def __call__(self, maps: Sequence[Tensor], rois: Tensor, levels: Tensor | None = None) -> Tensor:
        """(R, K, C, h, w), from the K `levels` of each RoI or from all maps."""
        strides = self.strides[: len(maps)]
        if torch.onnx.is_in_onnx_export() and levels is None:  # ONNX has an op for this
            settings = self.sampling_ratio, self.aligned
            return torch.stack(
                [roi_align(m, rois, self.output_size, 1 / s, *settings) for m, s in zip(maps, strides)], 1
            )
        return pyramid_roi_align(
            maps,
            rois,
            self.output_size,
            strides,
            sampling_ratio=self.sampling_ratio,
            aligned=self.aligned,
            levels=levels,
            triton=self.triton,
        )


@MODELS.register_module()
class FastRoIExtractor(SingleRoIExtractor):
    """`SingleRoIExtractor` in one call of our op, with the RoIs kept in float32.

    Args:
        triton: Pool with the Triton kernel.
    """

    def __init__(self, *args: Any, triton: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pool = Pooler.like(self, triton)

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        """(R, C, h, w) for RoIs given as (R, 5) rows of image index, x1, y1, x2, y2."""
        levels = self.map_roi_levels(rois.float(), len(feats)).clamp(0, len(feats) - 1)  # a NaN box has no level
        if roi_scale_factor is not None:
            rois = self.roi_rescale(rois, roi_scale_factor)
        return self.select(feats, rois, levels).contiguous()

    def select(self, feats: Sequence[Tensor], rois: Tensor, levels: Tensor) -> Tensor:
        """FPN's hard choice: each RoI is read from the level that its size gives it."""
        return self.pool(feats, rois, levels[:, None]).squeeze(1)
