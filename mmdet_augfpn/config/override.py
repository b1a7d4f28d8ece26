"""Writes a config as a short override on its base."""

import re
from typing import Any

from mmengine import Config

_WIDTH = 100


def override_text(base_name: str, base: Config, cfg: Config, comment: list[str]) -> str:
    """Python source that loads as `cfg`, given that `base_name` loads as `base`."""
    lines = [f'# {line}'.replace('{{', '{ {') for text in comment for line in text.splitlines()]
    lines += [f'_base_ = {_source(base_name)}', '']
    lines += [f'{key} = {_source(value)}' for key, value in _difference(base.to_dict(), cfg.to_dict()).items()]
    return '\n'.join(lines) + '\n'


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
