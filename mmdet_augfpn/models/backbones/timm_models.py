"""Asks timm for its models. It is an extra, so nothing else imports it."""

from difflib import get_close_matches
from types import ModuleType
from typing import Any

from torch import nn

from ...extras import require

PREFIX = 'timm/'
_ANY_SIZE = (
    dict(dynamic_img_size=True, dynamic_img_pad=True),
    dict(dynamic_img_size=True),
    dict(strict_img_size=False),
)
"""How the families that are built for one input size are told to take others."""


def pretrained_settings(name: str) -> dict[str, Any]:
    """timm's `pretrained_cfg` for 'ARCHITECTURE' or 'ARCHITECTURE.TAG', with the `full_name` that has the tag."""
    timm = _timm()
    architecture, _, tag = name.partition('.')
    if not timm.is_model(architecture):  # nor is anything that timm would fetch a description of
        similar = get_close_matches(architecture, timm.list_models(), 5)
        hint = f'The nearest are {", ".join(similar)}.' if similar else 'timm.list_models() names them.'
        raise ValueError(f'timm {timm.__version__} has no model {architecture!r}. {hint}')
    try:
        settings = timm.get_pretrained_cfg(name)
    except RuntimeError:
        known = ', '.join(timm.list_pretrained(f'{architecture}.*')) or 'none'
        raise ValueError(f'timm has no weights {tag!r} for {architecture}. It has: {known}.') from None
    if settings is None:
        return dict(full_name=name)
    return settings.to_dict() | dict(full_name=f'{architecture}.{settings.tag}' if settings.tag else architecture)


def feature_model(name: str, **arguments: object) -> nn.Module:
    """The model without its classifier, which returns a map for each stage. `arguments` are `timm.create_model`'s."""
    has_one_size = pretrained_settings(name).get('fixed_input_size')
    for sizing in _ANY_SIZE if has_one_size else ():
        try:
            return _create(name, **arguments, **sizing)
        except TypeError:  # this family has no such argument
            continue
    return _create(name, **arguments)


def _create(name: str, **arguments: object) -> nn.Module:
    try:
        return _timm().create_model(name, features_only=True, **arguments)
    except (RuntimeError, AttributeError, AssertionError) as error:
        raise ValueError(f'timm cannot give the feature maps of {name}: {error}') from error


def _timm() -> ModuleType:
    return require('timm', extra='timm')
