"""Decides whether a module may take its faster path.

A faster path skips layers, or feeds them channels-last maps. That is sound only while nothing can tell. With a hook,
a wrapped `forward`, a layer of unknown code or a tracer, the module runs as the stock one does.
"""

from collections.abc import Iterable

from mmengine.model.utils import _BatchNormXd
from torch import nn
from torch.nn.modules import module as all_modules
from torch.nn.modules.batchnorm import _BatchNorm

from ..ops import is_being_traced
from .precision import only_widens


def may_take_shortcuts(module: nn.Module, *containers: type) -> bool:
    """Whether `module` holds only torch's own layers and `containers`, and nothing watches it or them."""
    if is_being_traced() or _has_global_hooks() or _is_watched(module):
        return False
    layers = list(module._modules.values())
    for layer in layers:  # it grows; `module.modules()` takes three times as long, since it names each layer
        if layer is None:
            continue
        if not _is_known(type(layer), containers) or _is_watched(layer):
            return False
        layers += layer._modules.values()
    return True


def is_watched_anywhere(module: nn.Module) -> bool:
    """Whether anything watches `module` or a layer of it. Enough for a faster path that still calls every layer."""
    return _has_global_hooks() or any(map(_is_watched, module.modules()))


def uses_batch_statistics(module: nn.Module) -> bool:
    """Whether its outputs would change with rows of padding, or in eval mode."""
    return any(isinstance(layer, _BatchNorm) and layer.training for layer in module.modules())


def is_our_class(module: nn.Module) -> bool:
    """False for a user's subclass, whose own code must not be given channels-last maps."""
    return type(module).__module__.startswith('mmdet_augfpn.')


def keeps_methods(module: nn.Module, stock: type, names: Iterable[str]) -> bool:
    """Whether these methods of `module` are those of the class `stock`, so that a faster path may restate them."""
    return all(getattr(getattr(module, name, None), '__func__', None) is getattr(stock, name) for name in names)


def _is_watched(module: nn.Module) -> bool:
    """Whether `module` itself has a hook, or a `forward` that was wrapped, as by activation checkpointing."""
    if module._forward_hooks or module._forward_pre_hooks:
        forward_hooks = *module._forward_hooks.values(), *module._forward_pre_hooks.values()
        if not all(map(only_widens, forward_hooks)):
            return True
    backward_hooks, attributes = module._backward_hooks or module._backward_pre_hooks, vars(module)
    return bool(backward_hooks or 'forward' in attributes or attributes.get('with_cp'))


def _has_global_hooks() -> bool:
    forward = all_modules._global_forward_hooks or all_modules._global_forward_pre_hooks
    return bool(forward or all_modules._global_backward_hooks or all_modules._global_backward_pre_hooks)


def _is_known(kind: type, containers: tuple[type, ...]) -> bool:
    # MMEngine turns SyncBatchNorm into _BatchNormXd where there is one process.
    return kind.__module__.startswith('torch.nn.modules.') or kind in containers or kind is _BatchNormXd
