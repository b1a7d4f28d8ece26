"""Finds the class that a config names, among those registered. Unlike `Registry.get`, it imports nothing by name."""

from collections.abc import Iterator
from inspect import Parameter, signature
from typing import Any

from mmdet import registry
from mmengine.registry import EVALUATOR, FUNCTIONS, Registry

from .walking import pipeline_of, sections

MODEL_REGISTRIES = (registry.MODELS, registry.TASK_UTILS)
DATA_REGISTRIES = (
    *(registry.TRANSFORMS, registry.DATASETS, registry.DATA_SAMPLERS, FUNCTIONS),
    *(registry.METRICS, registry.LOOPS, EVALUATOR),
)
STOCK_PACKAGES = ('torch', 'mmengine', 'mmcv', 'mmdet', 'mmdet_augfpn')


def registered(name: object, registries: tuple[Registry, ...]) -> type | None:
    """The class for 'ResNet' or 'mmdet.ResNet', or for 'mmdet.models.ResNet' as a pure-Python config is dumped."""
    if not isinstance(name, str):
        return name if isinstance(name, type) else None
    package, *_ = name.split('.')
    last = name.rpartition('.')[2]
    tables = [table for one in registries for table in _tables(one)]
    for scope, table in tables:
        if name in (last, f'{scope}.{last}') and last in table:
            return table[last]
    kinds = (kind for _, table in tables for kind in table.values())
    return next((kind for kind in kinds if (kind.__module__.split('.')[0], kind.__name__) == (package, last)), None)


def _tables(one: Registry | None) -> Iterator[tuple[str, dict[str, type]]]:
    """The scope and the classes of a registry, and of those that it falls back on."""
    while one is not None:
        one.import_from_location()
        yield one.scope, one.module_dict
        one = one.parent


def default_argument(kind: type | None, name: str) -> object:
    """What the constructor takes when the config is silent; None if that cannot be told."""
    for parent in getattr(kind, '__mro__', ()):
        if '__init__' in vars(parent) and (parameter := signature(vars(parent)['__init__']).parameters.get(name)):
            return None if parameter.default is Parameter.empty else parameter.default
    return None


def is_stock(kind: type) -> bool:
    return kind.__module__.split('.')[0] in STOCK_PACKAGES


def own_types(cfg: Any) -> list[str]:
    """The names in the model and the test pipeline that the user's own code has registered, perhaps over stock ones."""
    parts = (cfg.get('model'), MODEL_REGISTRIES), (pipeline_of(cfg, 'test'), DATA_REGISTRIES)
    names = [(section.get('type'), registries) for part, registries in parts for _, section in sections(part)]
    kinds = {name: registered(name, registries) for name, registries in names if isinstance(name, str)}
    return sorted(name for name, kind in kinds.items() if kind and not is_stock(kind))
