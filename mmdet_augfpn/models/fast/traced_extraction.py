"""Calls an RoI extractor so that a trace holds for any RoIs."""

from collections.abc import Sequence

import torch
from mmdet.models.roi_heads import BaseRoIExtractor, SingleRoIExtractor
from torch import Tensor

from ..layers.pooling import Pooler, levels_by_size
from .roi_extractor import FastRoIExtractor


def extract(extractor: BaseRoIExtractor, x: Sequence[Tensor], rois: Tensor) -> Tensor:
    """(R, C, h, w) for (R, 5) `rois`, from as many of the maps `x` as `extractor` reads."""
    maps = x[: extractor.num_inputs]
    uses_size_rule = type(extractor).forward in (SingleRoIExtractor.forward, FastRoIExtractor.forward)
    if not uses_size_rule or not torch.jit.is_tracing():
        return extractor(maps, rois)

    # The stock code passes over a level that the example has no RoI on.
    return Pooler.like(extractor).from_own_levels(maps, rois, levels_by_size(extractor, rois, len(maps)))
