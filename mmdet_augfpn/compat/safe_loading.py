"""Lets `torch.load(weights_only=True)`, the default since torch 2.6, open MMEngine's checkpoints.

They hold the training log, as `HistoryBuffer`s of numpy arrays. Only what those need is allowed.
"""

from collections.abc import Callable

import numpy as np
import torch
from mmengine.logging import HistoryBuffer


def _history_statistic(owner: object, name: str) -> Callable:
    """Stands in for `getattr`, which would let a checkpoint reach anything."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise ValueError(f'Refusing a checkpoint that asks for the attribute {name!r} of {owner!r}.')
    return getattr(owner, name)


if torch.__version__ >= '2.6':
    _rebuilders = {'_reconstruct': np.empty(0).__reduce__()[0], 'scalar': np.float64().__reduce__()[0]}
    torch.serialization.add_safe_globals(
        [
            HistoryBuffer,
            (_history_statistic, 'builtins.getattr'),
            np.ndarray,
            np.dtype,
            *{type(np.dtype(code)) for code in '?bBhHiIlLqQefd'},
            # numpy 1 and numpy 2 pickle these under different names
            *[(f, f'numpy.{core}.multiarray.{name}') for name, f in _rebuilders.items() for core in ('core', '_core')],  # type: ignore[list-item]
        ]
    )
