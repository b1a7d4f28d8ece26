"""Average RoIAlign on one level, as the single op that TorchScript and ONNX each have for it."""

from typing import Any

import torch
from mmcv.ops.roi_align import RoIAlignFunction
from torch import Tensor
from torchvision.ops import roi_align


def traced_roi_align(
    features: Tensor, rois: Tensor, size: tuple[int, int], scale: float, sampling_ratio: int, aligned: bool
) -> Tensor:
    """`torchvision.ops.roi_align`, which MMDeploy can export too."""
    op = _OnnxRoIAlign.apply if torch.onnx.is_in_onnx_export() else roi_align
    return op(features, rois, size, scale, sampling_ratio, aligned)


class _OnnxRoIAlign(torch.autograd.Function):
    """Aligned RoIs are exported wrongly by torchvision below opset 16, and by mmcv from there on."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        return roi_align(*arguments)

    @staticmethod
    def symbolic(
        g: Any, features: Any, rois: Any, size: tuple[int, int], scale: float, sampling_ratio: int, aligned: bool
    ) -> Any:
        if g.opset < 16:  # MMDeploy replaces this one, to suit each backend
            return RoIAlignFunction.symbolic(g, features, rois, size, scale, sampling_ratio, 'avg', aligned)

        def columns(index: int | list[int]) -> Any:
            return g.op('Gather', rois, g.op('Constant', value_t=torch.tensor(index)), axis_i=1)

        return g.op(
            'RoiAlign',
            features,
            columns([1, 2, 3, 4]),
            g.op('Cast', columns(0), to_i=torch.onnx.TensorProtoDataType.INT64),
            coordinate_transformation_mode_s='half_pixel' if aligned else 'output_half_pixel',
            output_height_i=size[0],
            output_width_i=size[1],
            sampling_ratio_i=max(sampling_ratio, 0),
            spatial_scale_f=scale,
        )
