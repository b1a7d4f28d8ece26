"""Runs a detector's backbone and neck as one, without the copies that hand contiguous maps to other code."""

from collections.abc import Sequence
from inspect import unwrap

from mmdet.models.detectors import BaseDetector, SingleStageDetector, TwoStageDetector
from torch import Tensor, nn

from ..necks import AugFPN
from ..necks.pyramid import forward_channels_last, may_run_channels_last
from .backbones import FastMobileNetV2, FastResNet, FastResNeXt
from .necks import FastFPN, FastYOLOV3Neck

BACKBONES = (FastMobileNetV2, FastResNet, FastResNeXt)
NECKS = (AugFPN, FastFPN, FastYOLOV3Neck)
"""Their subclasses do not count: those may have a `forward` of their own."""


def channels_last_features(detector: BaseDetector, images: Tensor) -> tuple[Tensor, ...]:
    """`detector.extract_feat(images)`, for heads that read maps in either memory order.

    The maps stay channels-last from the image to the heads, unless other code could see them on the way.
    """
    neck = getattr(detector, 'neck', None)
    if neck is None or type(neck) not in NECKS or not _extracts_as_stock(detector) or not may_run_channels_last(neck):
        return detector.extract_feat(images)
    forward = unwrap(type(neck).forward)  # without `runs_channels_last`
    return forward_channels_last(neck, forward, _backbone_maps(detector.backbone, images))


def _extracts_as_stock(detector: BaseDetector) -> bool:
    function = getattr(detector.extract_feat, '__func__', None)
    return function in (SingleStageDetector.extract_feat, TwoStageDetector.extract_feat)


def _backbone_maps(backbone: nn.Module, images: Tensor) -> Sequence[Tensor]:
    if isinstance(backbone, BACKBONES) and type(backbone) in BACKBONES and backbone.may_fold(images):
        return backbone.forward_channels_last(images)
    return backbone(images)
