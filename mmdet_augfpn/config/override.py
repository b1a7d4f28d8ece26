"""Writes a config as a short override on its base."""

import os
from pathlib import Path
from typing import Any

from mmengine import Config

from ..files import refuse_existing, write_whole
from .finding import STOCK, config_path, is_ready_made, load_config
from .text import is_name, source_of


def write_override(path: Path, base: str | Path, cfg: Config, comment: list[str]) -> None:
    """Writes a new file that loads as `cfg`: its differences from the config named `base`."""
    if path.suffix != '.py':
        raise ValueError(f'A config is a .py file; {path} is not.')
    refuse_existing(path)
    if Config._is_lazy_import(str(config_path(base))):
        raise ValueError(f'{base} is a pure-Python config, which `_base_` cannot extend. Use `train --augfpn` on it.')
    edits: list[str] = []
    changes = _difference(load_config(base).to_dict(), cfg.to_dict(), '_base_', edits)
    lines = [f'# {line}'.replace('{{', '{ {') for text in comment for line in text.splitlines()]
    lines += [
        f'_base_ = {_base_expression(base, path.resolve().parent)}',
        '',
        *(f'{key} = {source_of(value)}' for key, value in changes.items()),
    ]
    write_whole(path, '\n'.join(lines + edits) + '\n')


def _base_expression(base: str | Path, folder: Path) -> str:
    """How a config in `folder` names `base`, so that it still loads on another machine."""
    source = config_path(base).resolve()
    if source.is_relative_to(STOCK.resolve()):
        return source_of(f'mmdet::{source.relative_to(STOCK.resolve()).as_posix()}')
    if is_ready_made(base) and source.parent != folder:
        return f"__import__('mmdet_augfpn').zoo_config({source_of(source.stem)})"
    return source_of(Path(os.path.relpath(source, folder)).as_posix())


def _difference(base: dict, new: dict, path: str, edits: list[str]) -> dict:
    """What MMEngine must merge into `base` to get `new`.

    It merges dicts but replaces lists, so small changes inside a list go to `edits`, as assignments.
    """
    changes = {}
    for key, value in new.items():
        old = base.get(key)
        if key in base and old == value:
            continue
        if isinstance(value, list) and (small := _assignments(old, value, path + _access(key))):
            edits += small
        elif _extends(old, value):
            if inner := _difference(base[key], value, path + _access(key), edits):
                changes[key] = inner
        else:
            changes[key] = {'_delete_': True, **value} if isinstance(value, dict) and key in base else value
    return changes


def _access(key: object) -> str:
    return f'.{key}' if is_name(key) else f'[{source_of(key)}]'


def _extends(old: object, new: object) -> bool:
    return isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys()


def _assignments(old: object, new: list, path: str) -> list[str]:
    """Statements that turn the list `old` into `new`; none if the two differ in length."""
    if not isinstance(old, list) or len(old) != len(new) or not all(map(_extends, old, new)):
        return []

    def walk(old: Any, new: Any, path: str) -> list[str]:
        if not _extends(old, new):
            return [] if old == new else [f'{path} = {source_of(new)}']
        return [line for key in new for line in walk(old.get(key, ...), new[key], path + _access(key))]

    return [line for index, pair in enumerate(zip(old, new)) for line in walk(*pair, f'{path}[{index}]')]
