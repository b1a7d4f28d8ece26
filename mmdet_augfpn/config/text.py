"""A config as Python text and back. Written, users' strings stay strings; read, none of the text is run."""

import ast
import math
import re
from dataclasses import dataclass
from keyword import iskeyword
from pathlib import PurePath
from typing import Any

import numpy as np
from mmengine import Config

_WIDTH = 100
MOST_CHARACTERS = 5_000_000


class TextConfig(Config):
    """A `Config` whose dump loads as it was. MMEngine's would fill in a {{...}} even inside a class name."""

    @property
    def pretty_text(self) -> str:
        return config_text(self.to_dict())


def config_text(settings: dict) -> str:
    return ''.join(f'{key} = {source_of(value)}\n' for key, value in settings.items())


def source_of(value: object, indent: str = '') -> str:
    """Python for a value, on one line where that is short."""
    inner = indent + '    '
    if isinstance(value, dict) and all(map(is_name, value)):
        start, items, end = 'dict(', [f'{key}={source_of(item, inner)}' for key, item in value.items()], ')'
    elif isinstance(value, dict):
        start, items, end = '{', [f'{source_of(key)}: {source_of(item, inner)}' for key, item in value.items()], '}'
    elif isinstance(value, list | range):
        start, items, end = '[', [source_of(item, inner) for item in value], ']'
    elif isinstance(value, tuple):
        start, items, end = '(', [source_of(item, inner) for item in value], ')'
    else:
        return _source_of_leaf(value)
    comma = ',' if isinstance(value, tuple) and len(value) == 1 else ''
    line = start + ', '.join(items) + comma + end
    if '\n' not in line and len(inner + line) <= _WIDTH:
        return line
    return start + ''.join(f'\n{inner}{item},' for item in items) + f'\n{indent}{end}'


def is_name(key: object) -> bool:
    return isinstance(key, str) and key.isascii() and key.isidentifier() and not iskeyword(key)


def _source_of_leaf(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return source_of(value.tolist())
    if isinstance(value, float) and math.isinf(value):
        return '1e999' if value > 0 else '-1e999'
    if isinstance(value, PurePath):
        value = str(value)
    elif isinstance(value, type):  # MMEngine's registries take a dotted name for the class
        value = f'{value.__module__}.{value.__name__}'
    return re.sub(r'\{(?=\{)', r'\\x7b', repr(value))


@dataclass(frozen=True)
class Code:
    """Stands for an expression that is not plain data, and so was not evaluated."""

    kind: str

    def __repr__(self) -> str:
        return 'None'


def parse_config_text(text: str) -> dict:
    """The settings that a dumped config assigns. Other statements are passed over."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f'it is longer than the limit of {MOST_CHARACTERS:,} characters')
    try:
        assignments = [statement for statement in ast.parse(text).body if isinstance(statement, ast.Assign)]
        return {a.targets[0].id: _value_of(a.value) for a in assignments if isinstance(a.targets[0], ast.Name)}
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(f'it is not a dumped config ({error})') from None


def _value_of(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name('dict'), args=[], keywords=keywords) if all(k.arg for k in keywords):
            return {keyword.arg: _value_of(keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Name('dict'), args=[ast.Dict() as mapping], keywords=[]):
            return _value_of(mapping)
        case ast.Dict(keys, values):
            return dict(zip(map(_value_of, keys), map(_value_of, values)))
        case ast.List(items):
            return list(map(_value_of, items))
        case ast.Tuple(items):
            return tuple(map(_value_of, items))
        case ast.Constant(value):
            return value
        case ast.Name('inf'):  # as MMEngine dumps it
            return math.inf
        case ast.UnaryOp(ast.USub(), operand) if isinstance(number := _value_of(operand), int | float):
            return -number
    return Code(type(node).__name__)
