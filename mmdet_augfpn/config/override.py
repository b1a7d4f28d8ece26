"""Writes a config as a short override on its base."""

import os
import re
from pathlib import Path
from typing import Any

from mmengine import Config

from ..runtime.files import refuse_existing, write_whole
from .loading import STOCK, config_path, load_config

_WIDTH = 100


def write_override(path: Path, base: str | Path, cfg: Config, comment: list[str]) -> None:
    """Writes a new file that loads as `cfg`: its differences from the config named `base`."""
    if path.suffix != '.py':
        raise ValueError(f'A config is a .py file; {path} is not.')
    refuse_existing(path)
    if Config._is_lazy_import(str(config_path(base))):
        raise ValueError(f'{base} is a pure-Python config, which `_base_` cannot extend. Use `train --augfpn` on it.')
    source = config_path(base).resolve()
    if source.is_relative_to(STOCK.resolve()):
        name = f'mmdet::{source.relative_to(STOCK.resolve()).as_posix()}'
    else:
        name = Path(os.path.relpath(source, path.resolve().parent)).as_posix()
    changes = _difference(load_config(base).to_dict(), cfg.to_dict())
    lines = [f'# {line}'.replace('{{', '{ {') for text in comment for line in text.splitlines()]
    lines += [
        f'_base_ = {_source(name)}',
        '',
        *(f'{key} = {_source(value)}' for key, value in changes.items()),
    ]
    write_whole(path, '\n'.join(lines) + '\n')


def _difference(base: dict, new: dict) -> dict:
    """What MMEngine must merge into `base` to get `new`. It merges dicts, and replaces everything else."""
    changes = {}
    for key, value in new.items():
        old = base.get(key)
        if key in base and old == value:
            continue
        if isinstance(value, dict) and key in base:
            mergeable = isinstance(old, dict) and old.keys() <= value.keys()
            value = _difference(old, value) if mergeable else dict(_delete_=True, **value)  # type: ignore[arg-type]
        changes[key] = value
    return changes


def _source(value: Any, indent: str = '') -> str:
    """Python for a value, on one line where that is short."""
    inner = indent + '    '
    if isinstance(value, dict) and all(str(key).isidentifier() for key in value):
        start, items, end = 'dict(', [f'{key}={_source(item, inner)}' for key, item in value.items()], ')'
    elif isinstance(value, list):
        start, items, end = '[', [_source(item, inner) for item in value], ']'
    else:  # MMEngine would fill in {{...}} even inside a string
        return re.sub(r'\{(?=\{)', r'\\x7b', repr(value))
    line = start + ', '.join(items) + end
    if '\n' not in line and len(inner + line) <= _WIDTH:
        return line
    return start + ''.join(f'\n{inner}{item},' for item in items) + f'\n{indent}{end}'
