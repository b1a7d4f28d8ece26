"""Training on the CPU, where MMEngine assumes CUDA."""

import ctypes
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.model import MMDistributedDataParallel
from mmengine.optim import OptimWrapper
from mmengine.registry import MODEL_WRAPPERS, OPTIM_WRAPPERS


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """Runs the forward pass in bfloat16, which needs no loss scaling."""

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast('cpu', torch.bfloat16):
            yield


@MODEL_WRAPPERS.register_module()
class CpuDistributedDataParallel(MMDistributedDataParallel):
    """Drops the `device_ids` that the runner always passes."""

    def __init__(self, module: torch.nn.Module, device_ids: object = None, **kwargs: Any) -> None:
        super().__init__(module=module, broadcast_buffers=False, **kwargs)


def has_native_bfloat16() -> bool:
    """False on a torch that is too old to tell."""
    return hasattr(torch.cpu, '_is_avx512_bf16_supported') and torch.cpu._is_avx512_bf16_supported()


def warn_if_amp_is_emulated(device: str) -> None:
    if device == 'cpu' and not has_native_bfloat16():
        warnings.warn('Torch finds no bfloat16 in this CPU, so mixed precision can be ten times slower.', stacklevel=2)


def reuse_freed_memory() -> None:
    """Has glibc keep freed memory for this process.

    By default it hands each large tensor back to the kernel, and faulting the pages in again takes a third
    of a training step on the CPU.
    """
    if platform.libc_ver()[0] == 'glibc':
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
