"""How a stored config names its data.

Its data sets and metrics carry a `source`, the arguments of `use_dataset`, and an `ann_file` in the cache. That file is
only a copy: it is made again from the source. An `ann_file` anywhere else is the user's choice, and is read as it is.

Version 0.1.0 stored the copy's path alone.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from .cache import RELEASED_SUMMARY, is_cached, is_entry_name
from .image_reader import STOCK_LOADING
from .options import DataOptions
from .prepare import prepare
from .seeded_split import describe


def refuse_missing_folder(source: Mapping) -> None:
    if not Path(source['root']).is_dir():
        raise ValueError(f'The config takes its data from {source["root"]}, which is not there. Pass --data DIR.')


def current_copy(ann_file: str, source: Mapping, classes: Sequence[str], loading: Mapping = STOCK_LOADING) -> str:
    """The up-to-date copy of the split that `ann_file` is a copy of."""
    refuse_missing_folder(source)
    is_val = PureWindowsPath(ann_file).stem == 'val'  # which knows both kinds of slash
    options = DataOptions(**{key: value for key, value in source.items() if key != 'root'})
    prepared = prepare(source['root'], replace(options, model_classes=classes, scoring_only=is_val), loading)
    copy = prepared.val if is_val else prepared.train
    if copy is None:
        raise ValueError(f'{source["root"]} has a validation file only. Name a file to train on with --train-ann.')
    return copy


def is_released_copy(ann_file: object) -> bool:
    """Whether the path names a copy that version 0.1.0 made, which need not exist any longer."""
    path = PureWindowsPath(str(ann_file))
    return path.name in ('train.json', 'val.json') and is_entry_name(path.parent.name) and not is_cached(str(ann_file))


def released_source(ann_file: str, root: str | None = None) -> dict | None:
    """The source of such a copy. Once its cache entry is gone, only `root` is known, if the caller gives it."""
    try:
        entry = json.loads(Path(ann_file).with_name(RELEASED_SUMMARY).read_bytes())
    except FileNotFoundError:
        return stored_source(root, {}, DataOptions()) if root else None
    root = root or entry['root']
    named = re.findall('^  (train|val) from (.*)$', entry['summary'], re.MULTILINE)
    files = {split: file.replace(entry['root'], root, 1) for split, file in named}
    if 'val' in files:
        return stored_source(root, files, DataOptions())
    held = _fields(Path(ann_file).with_name('val.json'), 'images', 'file_name')
    return stored_source(root, files, DataOptions(holdout=True, held_out=describe(name for (name,) in held)))


def stored_source(root: str, files: Mapping[str, str], options: DataOptions) -> dict:
    """Plain data. It names the annotation `files` that were found, so that no other file ever takes their place."""
    source: dict = dict(root=root)
    for split in ('train', 'val'):
        source[f'{split}_ann'] = _from_root(files.get(split), root)
    chosen: dict = dict(classes=tuple(options.classes or ()), holdout=options.holdout, min_boxes=options.min_boxes)
    chosen |= dict(held_out=options.held_out, format=options.format, yaml=_from_root(options.yaml, root))
    chosen |= dict(trained_images=options.trained_images, val_is_trained=options.val_is_trained)
    return source | {name: value for name, value in chosen.items() if value}


def _from_root(file: str | Path | None, root: str) -> str | None:
    if file is None:
        return None
    return (Path(file).relative_to(root) if Path(file).is_relative_to(root) else Path(file)).as_posix()


def follow_released_copy(val_copy: str, classes: Sequence[str]) -> str:
    """The file to score on, for a config of version 0.1.0 that reached MMDetection's own tools.

    Its data sets are stock ones and have read their copies already. If those are out of date, nothing can be right.
    """
    if (source := released_source(val_copy)) is None:
        return val_copy
    current, train_copy = current_copy(val_copy, source, classes), Path(val_copy).with_name('train.json')
    is_stale = _fields(current, 'images', 'id', 'file_name') != _fields(val_copy, 'images', 'id', 'file_name')
    if source['train_ann'] and train_copy.exists() and Path(source['root'], source['train_ann']).exists():
        boxes = 'annotations', 'image_id', 'category_id', 'bbox', 'iscrowd'
        is_stale |= _fields(current_copy(str(train_copy), source, classes), *boxes) != _fields(train_copy, *boxes)
    if is_stale:
        raise ValueError(
            f'This config, from mmdet-augfpn 0.1.0, reads an old copy of the labels in {source["root"]}. '
            'Run it with `augfpn train` or `augfpn test`, which follow the folder, or pass it through `use_dataset`.'
        )
    return current


def _fields(file: str | Path, kind: str, *names: str) -> list[list]:
    return [[record[name] for name in names] for record in json.loads(Path(file).read_bytes())[kind]]
