"""Connects MMDetection's RoI extractors to `pyramid_roi_align`."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from mmcv.ops import RoIAlign
from mmdet.models.roi_heads import BaseRoIExtractor, SingleRoIExtractor
from torch import Tensor
from torchvision.ops import roi_align

from ...ops import pyramid_roi_align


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
            raise ValueError(f"roi_layer must be RoIAlign with pool_mode='avg', not {type(layer).__name__}.")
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


def levels_by_size(extractor: SingleRoIExtractor, rois: Tensor, num_levels: int) -> Tensor:
    """(R,): the one level that FPN's size rule gives each RoI. A NaN box gets the finest."""
    return extractor.map_roi_levels(rois.float(), num_levels).clamp(0, num_levels - 1)
