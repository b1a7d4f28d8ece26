"""Triton kernels for a GPU. Each has an equal in tensor operations. Import one only once it is known to be needed."""

import os
from functools import cache

import torch
from torch import Tensor
from torch.torch_version import TorchVersion

from ..tracing import is_being_traced

OLDEST_TRITON, OLDEST_CARD = '3.6', 80
"""The Triton that the kernels are built for, and the compute capability that it asks for."""


def kernels_can_serve(x: Tensor) -> bool:
    is_wanted = os.environ.get('AUGFPN_TRITON') == '1'
    return is_wanted and x.is_cuda and not is_being_traced() and triton_runs_on(x.device)


@cache
def triton_runs_on(device: torch.device) -> bool:
    try:
        import triton

        with torch.cuda.device(device):
            target = triton.runtime.driver.active.get_current_target()
    except Exception:  # Triton is missing, or the C compiler that it needs, or Python's headers: each has its own error
        return False
    is_recent = TorchVersion(triton.__version__) >= OLDEST_TRITON
    return is_recent and target.backend == 'cuda' and target.arch >= OLDEST_CARD
