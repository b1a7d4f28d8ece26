"""Lets a module open a checkpoint that was saved without it."""

from torch import Tensor, nn


def has_weights(state_dict: dict, prefix: str) -> bool:
    return any(name.startswith(prefix) for name in state_dict)


def supply_weights(state_dict: dict, prefix: str, module: nn.Module, like: str | None = None) -> None:
    """Adds `module`'s tensors under `prefix`, taking those under the prefix `like` where they fit."""
    for name, own in module.state_dict().items():
        twin: Tensor | None = state_dict.get(like + name) if like else None
        state_dict.setdefault(prefix + name, twin if twin is not None and twin.shape == own.shape else own)
