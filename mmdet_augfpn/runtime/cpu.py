"""Mixed precision and distributed training on the CPU, where MMEngine assumes CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.registry import MODEL_WRAPPERS, OPTIM_WRAPPERS
from mmengine.model import MMDistributedDataParallel
from mmengine.optim import OptimWrapper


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
