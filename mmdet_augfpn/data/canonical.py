"""Turns the records of one file into the form that `CocoDataset` and `CocoMetric` read rightly.

There, ids count from 1, categories are listed in label order, and every annotation has all its fields.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path

from .boxes import BoxRepairs
from .records import Annotation, Category, Coco, Id, Image


def class_names(coco: Coco) -> list[str]:
    """In the order of their ids, without those that only serve as another's supercategory."""
    used = set(map(_key, {annotation.category_id for annotation in coco.annotations}))
    parents = {category.supercategory for category in coco.categories if isinstance(category.supercategory, str | int)}

    def is_only_a_parent(category: Category) -> bool:
        return category.name in parents and category.name != category.supercategory and _key(category.id) not in used

    def place(category: Category) -> float:
        key = _key(category.id)
        return key if isinstance(key, int) else math.inf

    kept = [category for category in coco.categories if not is_only_a_parent(category)]
    return list(dict.fromkeys(map(_name, sorted(kept, key=place))))


def canonical(coco: Coco, source: Path, classes: Sequence[str], files: Container[str], notes: Counter[str]) -> Coco:
    """Renumbers and repairs the part of `coco` that is about the image `files`, whose records have their sizes.

    An image's new id does not depend on `files`. `notes` counts what was changed.
    """
    names = _names_by_id(coco.categories, source)
    numbers = {name: number for number, name in enumerate(classes, 1)}
    source_ids = {_name(category): category.id for category in coco.categories}
    categories = [Category(number, name, source_id=source_ids.get(name)) for name, number in numbers.items()]
    images, owners = _numbered_images(coco.images, source)

    annotations: list[Annotation] = []
    repairs = BoxRepairs(notes)
    for index, annotation in enumerate(coco.annotations):
        try:
            owner, name = owners.get(_key(annotation.image_id)), names.get(_key(annotation.category_id))
            if owner is None:
                raise ValueError(f'names image {annotation.image_id}, which is not listed')
            if owner.file_name not in files:
                continue
            if name is None:
                raise ValueError(f'names category {annotation.category_id}, which is not listed')
            if name not in numbers:
                raise ValueError(f'is a {name}, which is not among the classes trained on: {", ".join(classes[:20])}')
            if repairs.repair(annotation, owner):
                annotation.id = len(annotations) + 1
                annotation.image_id, annotation.category_id = owner.id, numbers[name]
                annotations.append(annotation)
        except (ValueError, TypeError) as error:
            raise ValueError(f'{source}: annotations[{index}] (id {annotation.id}) {error}.') from None
    repairs.refuse_other_formats(source)

    if len(images) < len(coco.images):  # an image that is listed twice may bring its boxes twice
        distinct = {(one.image_id, one.category_id, str(one.bbox)): one for one in annotations}
        notes['repeated images merged'] += len(coco.images) - len(images)
        notes['repeated boxes dropped'] += len(annotations) - len(distinct)
        annotations = list(distinct.values())
    return Coco([image for image in images if image.file_name in files], categories, annotations)


def _names_by_id(categories: list[Category], source: Path) -> dict[Id, str]:
    names: dict[Id, str] = {}
    for category in categories:
        first = names.setdefault(_key(category.id), _name(category))
        if first != _name(category):
            raise ValueError(f'{source}: category id {category.id} is both {first} and {category.name}.')
    return names


def _numbered_images(records: list[Image], source: Path) -> tuple[list[Image], dict[Id, Image]]:
    """One new record for each file, and those records by the user's ids."""
    by_file: dict[str, Image] = {}
    by_id: dict[Id, Image] = {}
    for record in records:
        image = Image(len(by_file) + 1, record.file_name, record.width, record.height, source_id=record.id)
        image = by_file.setdefault(record.file_name, image)
        if (other := by_id.setdefault(_key(record.id), image)) is not image:
            raise ValueError(f'{source}: image id {record.id} is both {other.file_name} and {image.file_name}.')
    return list(by_file.values()), by_id


def _name(category: Category) -> str:
    return unicodedata.normalize('NFC', str(category.name)).strip()


def _key(id: Id) -> Id:
    """1 and '1' are one id."""
    return int(id) if isinstance(id, str) and id.strip().isdecimal() else id
