"""Which classes a folder has, and which of them are wanted."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .options import DataOptions
from .records import Category, Coco, id_key

MOST_NAMES_SHOWN = 200


def plain_name(name: object) -> str:
    return unicodedata.normalize('NFC', str(name)).strip()


def class_names(coco: Coco) -> list[str]:
    """In the order of their ids, without those that only serve as another's supercategory."""
    used = set(map(id_key, {annotation.category_id for annotation in coco.annotations}))
    parents = {category.supercategory for category in coco.categories if isinstance(category.supercategory, str | int)}

    def is_only_a_parent(category: Category) -> bool:
        is_parent = category.name in parents and category.name != category.supercategory
        return is_parent and id_key(category.id) not in used

    def place(category: Category) -> float:
        key = id_key(category.id)
        return key if isinstance(key, int) else math.inf

    kept = [category for category in coco.categories if not is_only_a_parent(category)]
    return list(dict.fromkeys(plain_name(category.name) for category in sorted(kept, key=place)))


def with_classes(options: DataOptions, coco: Coco, source: Path) -> DataOptions:
    """`options` with its `model_classes` settled, and its `classes` checked against the records from `source`.

    Data that is only scored may lack some of the chosen classes.
    """
    present = class_names(coco)
    chosen = tuple(dict.fromkeys(map(plain_name, options.classes or ())))
    model_classes = tuple(options.model_classes or chosen or present)
    _refuse_unknown(chosen, model_classes, 'The model')
    if not options.scoring_only or set(chosen).isdisjoint(present):
        _refuse_unknown(chosen, present, str(source))
    return replace(options, classes=chosen or None, model_classes=model_classes)


def _refuse_unknown(names: Sequence[str], known: Sequence[str], owner: str) -> None:
    if unknown := [name for name in names if name not in known]:
        listed = ', '.join(map(repr, known[:MOST_NAMES_SHOWN]))
        more = f' and {len(known) - MOST_NAMES_SHOWN} more' if len(known) > MOST_NAMES_SHOWN else ''
        raise ValueError(f'{owner} has no class {", ".join(map(repr, unknown[:20]))}. Its classes are {listed}{more}.')
