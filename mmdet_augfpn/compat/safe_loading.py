"""Opens MMEngine's checkpoints without running anything that they name.

Beside tensors they hold the training log, as `HistoryBuffer`s of numpy arrays. Only what those need is allowed.
From torch 2.6 on, where safe loading is the default, importing this also lets MMEngine open them.
"""

import codecs
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
import torch
from mmengine.logging import HistoryBuffer


def _history_statistic(owner: object, name: str) -> Callable:
    """Stands in for `getattr`, which would let a checkpoint reach anything."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise ValueError(f'Refusing a checkpoint that asks for the attribute {name!r} of {owner!r}.')
    return getattr(owner, name)


def _full_name(kind: Callable) -> str:
    return f'{kind.__module__}.{kind.__name__}'


_LOG_TYPES: dict[str, Any] = {
    'builtins.getattr': _history_statistic,
    **{_full_name(kind): kind for kind in (HistoryBuffer, np.ndarray, np.dtype)},
    # numpy 1 and numpy 2 pickle these under different names
    **{f'numpy.{core}.multiarray._reconstruct': np.empty(0).__reduce__()[0] for core in ('core', '_core')},
    **{f'numpy.{core}.multiarray.scalar': np.float64().__reduce__()[0] for core in ('core', '_core')},
}
_TORCH_TAKES_A_LIST = torch.__version__ >= '2.6'

if _TORCH_TAKES_A_LIST:
    torch.serialization.add_safe_globals([(kind, name) for name, kind in _LOG_TYPES.items()])
    torch.serialization.add_safe_globals([type(np.dtype(code)) for code in '?bBhHiIlLqQefd'])


class _ListedTypesOnly(pickle.Unpickler):
    """The same list for older torch, whose safe loader cannot be given one."""

    BASICS = OrderedDict, Counter, set, torch.Size, codecs.encode
    REBUILDERS = torch._utils._rebuild_tensor_v2, torch._utils._rebuild_parameter

    def find_class(self, module: str, name: str) -> Any:
        allowed = _LOG_TYPES | {_full_name(kind): kind for kind in (*self.BASICS, *self.REBUILDERS)}
        wanted = f'{module}.{name}'.replace('__builtin__.', 'builtins.')
        if wanted not in allowed:
            raise pickle.UnpicklingError(f'Unsupported global: GLOBAL {wanted}')
        return allowed[wanted]


def load_safely(path: str | Path) -> Any:
    """`torch.load` onto the CPU. Raises `pickle.UnpicklingError` for a file that would run code."""
    if _TORCH_TAKES_A_LIST:
        return torch.load(path, map_location='cpu', weights_only=True)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith('constants.pkl') for name in archive.namelist()):
                raise pickle.UnpicklingError('It is a TorchScript program.')

    def load(file: BinaryIO, **options: Any) -> Any:
        return _ListedTypesOnly(file, **options).load()

    module = SimpleNamespace(__name__=__name__, Unpickler=_ListedTypesOnly, load=load)
    return torch.load(path, map_location='cpu', pickle_module=module, weights_only=False)
