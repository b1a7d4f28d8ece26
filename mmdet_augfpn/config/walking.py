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
    return kind.removeprefix('mmdet.') if isinstance(kind, str) else getattr(kind, '__name__', '')


def leaves(node: object, path: str = '') -> dict[str, object]:
    """The values of a config tree by their dotted keys. A list without dicts in it is one value."""
    if isinstance(node, dict):
        children = list(node.items())
    elif isinstance(node, list | tuple) and any(sections(node)):
        children = list(enumerate(node))
    else:
        return {path: _as_lists(node)}
    prefix = f'{path}.' if path else ''
    return {key: value for name, child in children for key, value in leaves(child, f'{prefix}{name}').items()}


def _as_lists(value: object) -> object:
    """(1, 2) and [1, 2] are one setting."""
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple | range) else value


def differing_keys(one: object, other: object, path: str = '') -> list[str]:
    ours, theirs = leaves(one, path), leaves(other, path)
    return [key for key in ours | theirs if ours.get(key) != theirs.get(key) and not key.endswith('_scope_')]


def pipeline_of(cfg: Any, split: str) -> list:
    """The steps of the `split`'s dataloader; none if the config has no such loader."""
    loader = cfg.get(f'{split}_dataloader')
    return innermost_dataset(loader).get('pipeline') or [] if loader else []


def detector_of(model: Any) -> Any:
    """Trackers and semi-supervised models wrap their detector."""
    return model.get('detector', model)


def drop_pretrained_weights(model: object) -> None:
    """In place, so that nothing is downloaded for a model whose weights are about to be replaced."""
    for _, section in sections(model):
        if any('checkpoint' in step for _, step in sections(section.get('init_cfg'))):
            section['init_cfg'] = None
        for key, nothing in dict(pretrained=None, teacher_ckpt=None, checkpoint_path='').items():
            if section.get(key):
                section[key] = False if section[key] is True else nothing


def value_at(node: Any, key: str) -> Any:
    """What a dotted key such as 'pipeline.1.scale' names; None if the config has no such place."""
    for part in key.split('.'):
        if isinstance(node, list | tuple):
            node = node[int(part)] if part.isdigit() and int(part) < len(node) else None
        else:
            node = node.get(part) if hasattr(node, 'get') else None
    return node
