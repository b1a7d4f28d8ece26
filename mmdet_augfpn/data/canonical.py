"""Turns the records of one file into the form that `CocoDataset` and `CocoMetric` read rightly.

There, ids count from 1, categories are listed in label order, and every annotation has all its fields.
"""

from collections import Counter
from collections.abc import Container
from pathlib import Path

from .boxes import BoxRepairs
from .classes import plain_name
from .discovery import is_coco_file
from .options import DataOptions
from .records import Annotation, Category, Coco, Id, Image, id_key


def canonical(coco: Coco, source: Path, options: DataOptions, files: Container[str], notes: Counter[str]) -> Coco:
    """Renumbers and repairs the part of `coco` that is about the image `files`, whose records have their sizes.

    An image's new id does not depend on `files`. `notes` counts what was changed.
    """
    classes, chosen = options.model_classes or (), set(options.classes or ())
    names = _names_by_id(coco.categories, source)
    numbers = {name: number for number, name in enumerate(classes, 1)}
    source_ids = {plain_name(category.name): category.id for category in coco.categories}
    if not is_coco_file(source):  # its ids are a reader's own, and depend on the classes that this split has
        source_ids = {name: name for name in classes}
    categories = [
        Category(number, name, source_id=source_ids.get(name), is_scored=not chosen or name in chosen)
        for name, number in numbers.items()
    ]
    images, owners = _numbered_images(coco.images, source)

    annotations: list[Annotation] = []
    repairs = BoxRepairs(notes)
    for index, annotation in enumerate(coco.annotations):
        try:
            owner, name = owners.get(id_key(annotation.image_id)), names.get(id_key(annotation.category_id))
            if owner is None:
                raise ValueError(f'names image {annotation.image_id}, which is not listed')
            if owner.file_name not in files:
                continue
            if name is None:
                raise ValueError(f'names category {annotation.category_id}, which is not listed')
            if chosen and name not in chosen:
                notes['boxes of other classes left out'] += 1
                continue
            if name not in numbers:
                raise ValueError(
                    f'is a {name}, which is not among the classes trained on: {", ".join(classes[:20])}. '
                    'To leave it out, name the classes that you want with --classes'
                )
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
        first = names.setdefault(id_key(category.id), plain_name(category.name))
        if first != plain_name(category.name):
            raise ValueError(f'{source}: category id {category.id} is both {first} and {category.name}.')
    return names


def _numbered_images(records: list[Image], source: Path) -> tuple[list[Image], dict[Id, Image]]:
    """One new record for each file, and those records by the user's ids."""
    by_file: dict[str, Image] = {}
    by_id: dict[Id, Image] = {}
    for record in records:
        image = Image(len(by_file) + 1, record.file_name, record.width, record.height, source_id=record.id)
        image = by_file.setdefault(record.file_name, image)
        if (other := by_id.setdefault(id_key(record.id), image)) is not image:
            raise ValueError(f'{source}: image id {record.id} is both {other.file_name} and {image.file_name}.')
    return list(by_file.values()), by_id
