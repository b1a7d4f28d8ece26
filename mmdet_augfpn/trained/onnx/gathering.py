"""Soft RoI Selection in the form that ONNX Runtime runs fastest on a CPU.

Its RoiAlign works on one channel at a time, and beside int8 convolutions that is the slowest part of a detector.
Here our own taps are applied instead: for one RoI after another, so that its rows stay in the cache, a Gather fetches
them whole and a MatMul sums them. The bins then stay channels-last, as the int8 kernels want them.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from ...extras import require
from ...models.layers import AdaptiveSpatialFusion
from ...models.roi_heads import SoftRoIExtractor
from ...models.roi_heads.pooling import Pooler
from ...ops import RoITaps
from ...ops.rows import pyramid_rows

_PLACEHOLDER_DOMAIN = 'augfpn'


def pool_by_gathering(model: nn.Module) -> None:
    """Changes `model` in place, for tracing. The graph then needs `fill_in_scans`."""
    for module in list(model.modules()):
        if isinstance(module, SoftRoIExtractor) and module.pool.sampling_ratio > 0:  # else the taps vary in number
            module.pool = _GatheringPooler(**asdict(module.pool))
            if module.mode == 'asf':
                module.add_module('fusion', _ChannelsLastFusion(module.fusion))


class _GatheringPooler(Pooler):
    def __call__(
        self, maps: Sequence[Tensor], rois: Tensor, levels: Tensor | None = None, taps: RoITaps | None = None
    ) -> Tensor:
        y, y_weight, x, x_weight = self.find_taps(maps, rois, levels).matrix.taps
        index = y[:, :, None, :, :, None] + x[:, None, :, :, None, :]  # (R, h, w, L, taps down, taps across)
        weight = y_weight[:, :, None, :, :, None] * x_weight[:, None, :, :, None, :]
        bins = _WeightedRows.apply(pyramid_rows(maps), index.flatten(4), weight.flatten(4).unsqueeze(4))
        return bins.squeeze(4).permute(0, 3, 4, 1, 2)


class _ChannelsLastFusion(nn.Module):
    """Its transposes cancel those of the pooler and of the int8 convolutions."""

    def __init__(self, fusion: AdaptiveSpatialFusion) -> None:
        super().__init__()
        self.fusion = fusion

    def forward(self, maps: Tensor, gate_shift: Tensor) -> Tensor:
        bins = maps.permute(0, 3, 4, 1, 2)  # (R, h, w, L, C)
        gates = self.fusion.gates_of_concatenated(bins.flatten(3).permute(0, 3, 1, 2)) + gate_shift
        return (gates.permute(0, 2, 3, 1).unsqueeze(3) @ bins).flatten(3).permute(0, 3, 1, 2)


class _WeightedRows(torch.autograd.Function):
    """(R, ..., 1, C): the sums of (N, C) rows at (R, ..., T) indices, by (R, ..., 1, T) weights."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        sums = nn.functional.embedding_bag(
            index.flatten(0, -2), rows, per_sample_weights=weight.flatten(0, -2), mode='sum'
        )
        return sums.view(*weight.shape[:-1], rows.shape[1])

    @staticmethod
    def symbolic(g: Any, rows: Any, index: Any, weight: Any) -> Any:
        sums = g.op(f'{_PLACEHOLDER_DOMAIN}::WeightedRows', rows, index, weight)
        return sums.setType(weight.type().with_sizes([None] * weight.type().dim()))


def fill_in_scans(proto: Any) -> None:
    """Puts a standard Scan in the place of each `_WeightedRows`. The tracer cannot write one itself."""
    onnx = require('onnx', 'onnx')
    make = onnx.helper
    for node in proto.graph.node:
        if node.domain == _PLACEHOLDER_DOMAIN:
            rows, *scanned = node.input
            index, weight, taps, sums = (f'{node.name}/{name}' for name in ('index', 'weight', 'taps', 'sums'))
            steps = [make.make_node('Gather', [rows, index], [taps]), make.make_node('MatMul', [weight, taps], [sums])]
            inputs = [make.make_empty_tensor_value_info(name) for name in (index, weight)]
            body = make.make_graph(steps, 'one RoI', inputs, [make.make_empty_tensor_value_info(sums)])
            node.CopyFrom(make.make_node('Scan', scanned, node.output, node.name, body=body, num_scan_inputs=2))
    del proto.opset_import[1:]
