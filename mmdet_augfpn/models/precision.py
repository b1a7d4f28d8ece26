"""Keeps box coordinates in float32 under mixed precision, where bfloat16 would turn 1333 into 1336."""

from typing import TypeVar

import torch
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.roi_heads import BaseRoIExtractor, BBoxHead
from mmengine.utils import apply_to
from torch import Tensor, nn

Nested = TypeVar('Nested', Tensor, tuple)


def keep_boxes_in_float32(model: nn.Module) -> None:
    """Hooks the stock heads and RoI extractors in `model`, which give boxes the dtype of their features.

    A module whose `has_float32_boxes` is true sees to that itself. Without mixed precision the hooks change nothing.
    """
    for module in model.modules():
        if getattr(module, 'has_float32_boxes', False):
            continue
        if isinstance(module, BaseDenseHead | BBoxHead):
            module.register_forward_hook(_widen_outputs)
        elif isinstance(module, BaseRoIExtractor):
            module.register_forward_pre_hook(_widen_inputs)
        else:
            continue
        vars(module)['has_float32_boxes'] = True


def widened(tensors: Nested) -> Nested:
    """`tensors`, however nested, with those in half precision as float32."""
    return apply_to(tensors, _is_half, Tensor.float)


def only_widens(hook: object) -> bool:
    """Whether `hook` is one of those above, which look at nothing."""
    return hook is _widen_inputs or hook is _widen_outputs


def _is_half(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)


def _widen_inputs(extractor: nn.Module, inputs: tuple) -> tuple:
    return widened(inputs)


def _widen_outputs(head: nn.Module, inputs: tuple, outputs: tuple) -> tuple:
    return widened(outputs)
