"""Stock necks that run channels-last, as `AugFPN` does."""

from collections.abc import Sequence

from mmdet.models.necks import FPN, YOLOV3Neck
from mmdet.registry import MODELS
from torch import Tensor

from ..necks.pyramid import runs_channels_last


@MODELS.register_module()
class FastFPN(FPN):
    """`FPN`."""

    @runs_channels_last
    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return super().forward(inputs)


@MODELS.register_module()
class FastYOLOV3Neck(YOLOV3Neck):
    """`YOLOV3Neck`."""

    @runs_channels_last
    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return super().forward(inputs)
