"""Imports the libraries that only an extra of this package installs."""

from importlib import import_module
from types import ModuleType


class MissingExtra(ValueError):
    """A ValueError, so that the commands print it as one message."""


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or raises an error with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        command = f'pip install "mmdet-augfpn[{extra}]"'
        raise MissingExtra(f'This needs {module}, which cannot be imported ({error}). Run: {command}') from error
