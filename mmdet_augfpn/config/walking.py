"""Finds things in a config tree."""

from collections.abc import Iterator
from typing import Any


def sections(node: Any, path: str = '') -> Iterator[tuple[str, Any]]:
    """Every dict in a config tree, parents first, with its dotted path."""
    if isinstance(node, dict):
        yield path, node
    if isinstance(node, dict | list | tuple):
        for key, child in list(node.items() if isinstance(node, dict) else enumerate(node)):
            yield from sections(child, f'{path}.{key}' if path else str(key))


def innermost_dataset(loader: Any) -> Any:
    """The dataset inside wrappers such as `RepeatDataset`; the first, where there are several."""
    dataset = loader['dataset']
    while 'dataset' in dataset or 'datasets' in dataset:
        dataset = dataset.get('dataset') or dataset['datasets'][0]
    return dataset


def type_of(section: Any) -> str:
    """The registered name, whether the config gives it with a scope or as a class."""
    kind = section.get('type', '')
    return kind.removeprefix('mmdet.') if isinstance(kind, str) else kind.__name__
