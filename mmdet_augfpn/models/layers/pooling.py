"""Connects MMDetection's RoI extractors to `pyramid_roi_align`."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from mmcv.ops import RoIAlign
from mmdet.models.roi_heads import BaseRoIExtractor, SingleRoIExtractor
from torch import Tensor, nn

from ...ops import RoITaps, find_roi_taps
from .traced_roi_align import traced_roi_align


@dataclass(frozen=True)
class Pooler:
    """`pyramid_roi_align` with its settings bound."""

    output_size: tuple[int, int]
    strides: Sequence[float]
    sampling_ratio: int = 2
    aligned: bool = True
    triton: bool | None = None

    @classmethod
    def like(cls, extractor: BaseRoIExtractor, triton: bool | None = None) -> 'Pooler':
        layer = extractor.roi_layers[0]
        if not is_average_roi_align(layer):
            raise ValueError(f"roi_layer must be RoIAlign with pool_mode='avg', not {layer}.")
        return cls(layer.output_size, extractor.featmap_strides, layer.sampling_ratio, layer.aligned, triton)

    def __call__(
        self, maps: Sequence[Tensor], rois: Tensor, levels: Tensor | None = None, taps: RoITaps | None = None
    ) -> Tensor:
        """(R, K, C, h, w), from the K `levels` of each RoI or from all maps. `taps` come from `find_taps`."""
        if levels is None and (torch.jit.is_tracing() or torch.onnx.is_in_onnx_export()):
            settings = self.sampling_ratio, self.aligned
            pooled = [traced_roi_align(m, rois, self.output_size, 1 / s, *settings) for m, s in zip(maps, self.strides)]
            return torch.stack(pooled, dim=1)
        return (taps or self.find_taps(maps, rois, levels)).pool(maps, triton=self.triton)

    def from_own_levels(self, maps: Sequence[Tensor], rois: Tensor, levels: Tensor) -> Tensor:
        """(R, C, h, w), each RoI from the one of its (R,) `levels`. A trace of it holds for any RoIs."""
        if not torch.jit.is_tracing():
            return self(maps, rois, levels[:, None]).squeeze(1)
        members = [(levels == level).nonzero().squeeze(1) for level in range(len(maps))]
        pooled = [
            traced_roi_align(features, rois[rows], self.output_size, 1 / stride, self.sampling_ratio, self.aligned)
            for features, rows, stride in zip(maps, members, self.strides)
        ]
        return torch.cat(pooled).index_select(0, torch.cat(members).argsort())

    def find_taps(self, maps: Sequence[Tensor], rois: Tensor, levels: Tensor | None = None) -> RoITaps:
        """For pooling the same RoIs from several pyramids of these sizes, such as P and M."""
        strides = self.strides[: len(maps)]
        return find_roi_taps(
            maps,
            rois,
            self.output_size,
            strides,
            sampling_ratio=self.sampling_ratio,
            aligned=self.aligned,
            levels=levels,
        )


def is_average_roi_align(layer: nn.Module) -> bool:
    return type(layer) is RoIAlign and layer.pool_mode == 'avg'


def levels_by_size(extractor: SingleRoIExtractor, rois: Tensor, num_levels: int) -> Tensor:
    """(R,): the one level that FPN's size rule gives each RoI. A NaN box gets the finest."""
    levels = extractor.map_roi_levels(rois.float(), num_levels)
    return levels * (levels > 0)  # ONNX's opset 11 cannot clamp integers


def pool_level_by_level(pool: Pooler, maps: Sequence[Tensor], rois: Tensor, taps: RoITaps | None = None) -> Tensor:
    """(L * R, C, h, w): all R RoIs from the first map, then all from the second, and so on."""
    return pool(maps, rois, taps=taps).transpose(0, 1).contiguous().flatten(0, 1)
