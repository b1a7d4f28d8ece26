"""Keeps small tensors that depend only on sizes and settings on their device, so that no step uploads them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from .tracing import is_being_traced

Arguments = ParamSpec('Arguments')
Result = TypeVar('Result')

MOST_KEPT = 128
"""For each function. The least recently used result goes first."""

_records: list[list] = []


def cached_on_device(make: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Remembers what `make` gives for hashable arguments, among them the device. Nobody may write to the result.

    It is made outside inference mode, so that training can use what validation made. A tracer records `make` itself.
    """

    @lru_cache(MOST_KEPT)
    def remembered(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with torch.inference_mode(False), torch.no_grad():
            return make(*args, **kwargs)

    @wraps(make)
    def get(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if is_being_traced():
            return make(*args, **kwargs)
        result = remembered(*args, **kwargs)  # type: ignore[arg-type]
        for record in _records:
            record.append(result)
        return result

    return get


@contextmanager
def constants_in_use() -> Iterator[list]:
    """A list of those that are asked for meanwhile. A CUDA graph must hold on to them, since the cache may not."""
    _records.append([])
    try:
        yield _records[-1]
    finally:
        _records.pop()


@cached_on_device
def constant(values: tuple | float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """`torch.tensor(values)` for a number or nested tuples. Even the first call does not wait for the device."""
    return upload(torch.tensor(values, dtype=dtype, device='cpu'), device)


def upload(values: Tensor, device: torch.device) -> Tensor:
    """`values` on `device`, without waiting for the work that is queued there. Pinned ones must not change after."""
    return values.to(device, non_blocking=device.type == 'cuda')  # CUDA has read pageable memory on return
