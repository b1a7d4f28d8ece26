"""Keeps channels-last tensors away from mmcv's compiled ops, which read them as if they were contiguous."""

from functools import cache

from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook


def _contiguous(layer: nn.Module, inputs: tuple) -> tuple:
    return tuple(x.contiguous() if isinstance(x, Tensor) else x for x in inputs)


def _guard(parent: nn.Module, name: str, layer: nn.Module | None) -> None:
    if layer is not None and any(kind.__module__.startswith('mmcv.ops.') for kind in type(layer).__mro__):
        layer.register_forward_pre_hook(_contiguous)


@cache
def guard_mmcv_layers() -> None:
    """From now on, each layer from `mmcv.ops` that joins a model gets its inputs made contiguous.

    A channels-last backbone calls this. It is built before the neck and the heads, which it cannot see,
    and without this their `RoIAlign` would return wrong values with no error.
    """
    register_module_module_registration_hook(_guard)
