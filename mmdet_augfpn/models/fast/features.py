"""Runs a detector's backbone and neck as one, without the copies that hand contiguous maps to other code."""

import os
from collections.abc import Sequence
from inspect import unwrap
from typing import Any
from weakref import WeakKeyDictionary

import torch
from mmdet.models.detectors import BaseDetector, SingleStageDetector, TwoStageDetector
from mmengine.dist import is_distributed
from torch import Tensor, nn

from ...ops import Graphs
from ..necks import AugFPN
from ..necks.pyramid import Pyramid, forward_channels_last, laterals_of, may_run_channels_last
from ..shortcuts import uses_batch_statistics
from .backbones import FastMobileNetV2, FastResNet, FastResNeXt
from .necks import FastFPN, FastYOLOV3Neck

BACKBONES = (FastMobileNetV2, FastResNet, FastResNeXt)
NECKS = (AugFPN, FastFPN, FastYOLOV3Neck)
"""Their subclasses do not count: those may have a `forward` of their own."""
MOST_PIXELS = 3_000_000
"""In a batch that CUDA graphs replay. It is an estimate of where the GPU, and not the host, sets the pace."""

_graphs: WeakKeyDictionary[nn.Module, Graphs] = WeakKeyDictionary()


def channels_last_features(detector: BaseDetector, images: Tensor) -> tuple[Tensor, ...]:
    """`detector.extract_feat(images)`, for heads that read maps in either memory order.

    The maps stay channels-last from the image to the heads, unless other code could see them on the way.
    """
    neck = getattr(detector, 'neck', None)
    if neck is None or type(neck) not in NECKS or not _extracts_as_stock(detector) or not may_run_channels_last(neck):
        return detector.extract_feat(images)
    backbone = detector.backbone
    if not (isinstance(backbone, BACKBONES) and type(backbone) in BACKBONES and backbone.may_fold(images)):
        return _through_neck(neck, backbone(images))
    if not _may_replay(images) or uses_batch_statistics(backbone) or uses_batch_statistics(neck):
        return _through_neck(neck, backbone.forward_channels_last(images))
    maps = _graphs.setdefault(detector, Graphs())(_Trunk([backbone, neck]), images)
    if isinstance(neck, AugFPN) and neck.training:
        count = len(maps) - len(neck.lateral_convs)
        return Pyramid(maps[:count], laterals=maps[count:])
    return tuple(maps)


class _Trunk(nn.ModuleList):
    """A backbone and a neck, from the images to the outputs and then the laterals, if there are any."""

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        backbone: Any = self[0]
        outputs = _through_neck(self[1], backbone.forward_channels_last(images))
        return *outputs, *(laterals_of(outputs) if isinstance(outputs, Pyramid) else ())


def _through_neck(neck: nn.Module, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return forward_channels_last(neck, unwrap(type(neck).forward), maps)  # without `runs_channels_last`


def _may_replay(images: Tensor) -> bool:
    """Several processes gain more from exchanging each layer's gradients while the next are computed."""
    if not images.is_cuda or os.environ.get('AUGFPN_CUDA_GRAPHS') != '1':
        return False
    is_on_default_stream = torch.cuda.current_stream(images.device) == torch.cuda.default_stream(images.device)
    is_plain = is_on_default_stream and not images.requires_grad and not is_distributed()
    return is_plain and images[:, 0].numel() <= MOST_PIXELS


def _extracts_as_stock(detector: BaseDetector) -> bool:
    function = getattr(detector.extract_feat, '__func__', None)
    return function in (SingleStageDetector.extract_feat, TwoStageDetector.extract_feat)
