"""Decides whether the Triton kernel pools."""

from functools import cache

import torch
from torch import Tensor

from .tracing import is_being_traced


def uses_triton(rows: Tensor, asked: bool | None) -> bool:
    """As `asked`; or, given None, wherever the kernel can serve."""
    if rows.dtype == torch.float64:
        obstacle = 'sums in float32, so it cannot pool float64 maps'
    elif torch.are_deterministic_algorithms_enabled() and rows.requires_grad:
        obstacle = 'uses atomic adds, so it cannot honour randomness.deterministic=True'
    else:
        obstacle = ''
    if asked and obstacle:
        raise ValueError(f'triton=True {obstacle}.')
    if asked is not None:
        return asked
    return rows.is_cuda and not obstacle and not is_being_traced() and _runs_on(rows.device)


@cache
def _runs_on(device: torch.device) -> bool:
    """Triton may be missing, or lack the C compiler that it needs."""
    try:
        from .triton_kernel import runs_on

        return runs_on(device)
    except Exception:  # each of those fails in its own way
        return False
