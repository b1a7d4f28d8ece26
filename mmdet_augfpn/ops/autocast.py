"""Tells what mixed precision will do to a tensor."""

import torch
from torch import Tensor


def autocast_dtype(x: Tensor) -> torch.dtype:
    """The dtype in which a convolution would read `x` now."""
    if x.dtype == torch.float64 or x.device.type not in ('cpu', 'cuda'):
        return x.dtype
    if hasattr(torch, 'get_autocast_dtype'):  # from torch 2.4
        return torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype
    if x.is_cuda:
        return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else x.dtype
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else x.dtype
