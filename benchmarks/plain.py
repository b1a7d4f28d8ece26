"""AugFPN put together from stock parts: the baseline, and a reference for the fast path's accuracy."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine import Config
from torch import Tensor

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.accelerate import FASTER
from mmdet_augfpn.config.walking import sections
from mmdet_augfpn.models.layers.pooling import Pooler
from mmdet_augfpn.models.roi_heads import SoftRoIExtractor, TwoViewRoIExtractor


class _StockPooler(Pooler):
    """Pools with one stock RoIAlign a level."""

    def __init__(self, extractor: SoftRoIExtractor | TwoViewRoIExtractor) -> None:
        super().__init__(extractor.pool.output_size, extractor.featmap_strides)
        self.layers = list(extractor.roi_layers)

    def __call__(self, maps: Sequence[Tensor], rois: Tensor, levels: object = None, taps: object = None) -> Tensor:
        # Compiled mmcv misreads channels-last maps.
        pooled = [layer(m.contiguous(), rois.to(m)) for layer, m in zip(self.layers, maps)]
        return torch.stack(pooled).transpose(0, 1)

    def from_own_levels(self, maps: Sequence[Tensor], rois: Tensor, levels: Tensor) -> Tensor:
        pooled = maps[0].new_zeros(len(rois), maps[0].shape[1], *self.output_size)
        for level, (layer, m) in enumerate(zip(self.layers, maps)):
            pooled[levels == level] = layer(m.contiguous(), rois[levels == level].to(m))
        return pooled


@MODELS.register_module()
class PlainSoftRoIExtractor(SoftRoIExtractor):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pool = _StockPooler(self)

    def forward(
        self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None, taps: object = None
    ) -> Tensor:
        pooled = torch.stack([layer(m, rois.to(m)) for layer, m in zip(self.roi_layers, feats)], dim=1)
        gates = self.fusion.gates(pooled) + self.gate_shift(self.map_roi_levels(rois, len(feats)))
        return (gates.to(pooled)[:, :, None] * pooled).sum(1)


@MODELS.register_module()
class PlainTwoViewRoIExtractor(TwoViewRoIExtractor):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pool = _StockPooler(self)

    def fuse(self, own: Tensor, wider: Tensor) -> Tensor:
        maps = self.stacked(own, wider)
        return ((self.fusion.gates(maps) + self.gate_shift()).to(maps)[:, :, None] * maps).sum(1)


def from_stock_parts(config: Config | str) -> Config:
    """The same model without any of the faster modules."""
    cfg = load_config(config)
    slower = {fast: stock for stock, fast in FASTER.items()}
    slower |= {name: f'Plain{name}' for name in ('SoftRoIExtractor', 'TwoViewRoIExtractor')}
    for _, section in sections(cfg.model):
        if section.get('type') in slower:
            section['type'] = slower[section['type']]
    cfg.custom_imports = dict(imports=[__name__])
    return cfg
