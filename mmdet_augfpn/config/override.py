"""Writes a config as a short override on its base."""

import os
import re
from pathlib import Path
from typing import Any

from mmengine import Config

from ..files import refuse_existing, write_whole
from .finding import STOCK, config_path, load_config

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
    edits: list[str] = []
    changes = _difference(load_config(base).to_dict(), cfg.to_dict(), '_base_', edits)
    lines = [f'# {line}'.replace('{{', '{ {') for text in comment for line in text.splitlines()]
    lines += [f'_base_ = {_source(name)}', '', *(f'{key} = {_source(value)}' for key, value in changes.items())]
    write_whole(path, '\n'.join(lines + edits) + '\n')


def _difference(base: dict, new: dict, path: str, edits: list[str]) -> dict:
    """What MMEngine must merge into `base` to get `new`.

    It merges dicts but replaces lists, so small changes inside a list go to `edits`, as assignments.
    """
    changes = {}
    for key, value in new.items():
        old = base.get(key)
        if key in base and old == value:
            continue
        if isinstance(value, list) and (small := _assignments(old, value, f'{path}.{key}')):
            edits += small
        elif _extends(old, value):
            if inner := _difference(old, value, f'{path}.{key}', edits):  # type: ignore[arg-type]
                changes[key] = inner
        else:
            changes[key] = dict(_delete_=True, **value) if isinstance(value, dict) and key in base else value
    return changes


def _extends(old: Any, new: Any) -> bool:
    return isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys()


def _assignments(old: Any, new: Any, path: str) -> list[str]:
    """Statements that turn the list `old` into `new`; none if the two differ in length."""
    if not isinstance(old, list) or len(old) != len(new) or not all(map(_extends, old, new)):
        return []

    def walk(old: Any, new: Any, path: str) -> list[str]:
        if not _extends(old, new):
            return [] if old == new else [f'{path} = {_source(new)}']
        steps = {key: f'.{key}' if str(key).isidentifier() else f'[{_source(key)}]' for key in new}
        return [line for key, step in steps.items() for line in walk(old.get(key, ...), new[key], path + step)]

    return [line for index, pair in enumerate(zip(old, new)) for line in walk(*pair, f'{path}[{index}]')]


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
