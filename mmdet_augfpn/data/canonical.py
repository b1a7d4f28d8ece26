"""Turns the records of one file into the form that `CocoDataset` and `CocoMetric` read rightly.

There, ids count from 1, categories are listed in label order, and every annotation has all its fields.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .masks import box_around, clean_mask
from .records import NO_MASK, Annotation, Category, Coco, Id, Image


def _name(category: Category) -> str:
    return unicodedata.normalize('NFC', str(category.name)).strip()


def _key(id: Id) -> Id:
    """1 and '1' are one id."""
    return int(id) if isinstance(id, str) and id.strip().isdecimal() else id


def class_names(coco: Coco) -> list[str]:
    """In the order of their ids, without those that only serve as another's supercategory."""
    used = {_key(id) for id in {annotation.category_id for annotation in coco.annotations}}
    parents = [category.supercategory for category in coco.categories]
    kept = [c for c in coco.categories if _key(c.id) in used or c.name not in parents or c.name == c.supercategory]
    kept.sort(key=lambda category: key if isinstance(key := _key(category.id), int) else math.inf)
    return list(dict.fromkeys(map(_name, kept)))


def canonical(coco: Coco, source: Path, classes: Sequence[str], notes: Counter) -> Coco:
    """Renumbers and repairs `coco`, whose images have their sizes. `notes` counts what was changed."""
    names: dict[Id, str] = {}
    for category in coco.categories:
        if names.setdefault(_key(category.id), _name(category)) != _name(category):
            raise ValueError(
                f'{source}: category id {category.id} is both {names[_key(category.id)]} and {category.name}.'
            )
    numbers = {name: number for number, name in enumerate(classes, 1)}
    source_ids = {_name(category): category.id for category in coco.categories}
    categories = [Category(number, name, source_id=source_ids.get(name)) for name, number in numbers.items()]

    by_file: dict[str, Image] = {}
    by_id: dict[Id, Image] = {}
    for record in coco.images:
        image = Image(len(by_file) + 1, record.file_name, record.width, record.height, source_id=record.id)
        image = by_file.setdefault(record.file_name, image)
        if (other := by_id.setdefault(_key(record.id), image)) is not image:
            raise ValueError(f'{source}: image id {record.id} is both {other.file_name} and {image.file_name}.')
    notes['repeated images merged'] += len(coco.images) - len(by_file)

    annotations: list[Annotation] = []
    evidence = _BoxEvidence()
    for index, annotation in enumerate(coco.annotations):
        try:
            owner, name = by_id.get(_key(annotation.image_id)), names.get(_key(annotation.category_id))
            if owner is None:
                raise ValueError(f'names image {annotation.image_id}, which is not listed')
            if name is None:
                raise ValueError(f'names category {annotation.category_id}, which is not listed')
            if name not in numbers:
                raise ValueError(f'is a {name}, which is not among the classes trained on: {", ".join(classes[:20])}')
            if _repair(annotation, owner, notes, evidence):
                annotation.id, annotation.image_id, annotation.category_id = (
                    len(annotations) + 1,
                    owner.id,
                    numbers[name],
                )
                annotations.append(annotation)
        except (ValueError, TypeError) as error:
            raise ValueError(f'{source}: annotations[{index}] (id {annotation.id}) {error}.') from None
    evidence.refuse_other_formats(source)
    if len(by_file) < len(coco.images):  # an image that is listed twice may bring its boxes twice
        distinct = {(a.image_id, a.category_id, str(a.bbox)): a for a in annotations}
        notes['repeated boxes dropped'] += len(annotations) - len(distinct)
        annotations = list(distinct.values())
    return Coco(list(by_file.values()), categories, annotations)


class _BoxEvidence:
    """Counts what a file's boxes look like, since no single box shows that it is in another format."""

    boxes = tiny = corners = outside = 0
    example = ''

    def refuse_other_formats(self, source: Path) -> None:
        if self.boxes and self.tiny == self.boxes:
            raise ValueError(f'{source}: no box reaches past 1. COCO boxes are in pixels, not fractions of the image.')
        if self.outside > self.boxes / 10 and self.corners == self.boxes:
            raise ValueError(f'{source}: the boxes look like x1, y1, x2, y2, not x, y, width, height: {self.example}.')
        if self.outside > max(2, self.boxes / 4):
            raise ValueError(
                f'{source}: {self.outside} of {self.boxes} boxes run far outside their image: {self.example}. '
                'COCO boxes are x, y, width, height in pixels, from the top left corner.'
            )


def _repair(annotation: Annotation, image: Image, notes: Counter, evidence: _BoxEvidence) -> bool:
    """Completes an annotation in place. False if nothing is left of it."""
    annotation.segmentation, box = clean_mask(annotation.segmentation, image), annotation.bbox
    if not box or not any(box):
        if annotation.segmentation is NO_MASK:
            notes['empty annotations dropped'] += 1
            return False
        notes['boxes taken from their mask'] += 1
        box = box_around(annotation.segmentation)
    if len(box) != 4 or not math.isfinite(sum(box)):
        raise ValueError(f'has bbox {box}, which is not x, y, width, height')
    x, y, w, h = box
    width, height = image.width or 0, image.height or 0
    evidence.boxes += 1
    evidence.tiny += w <= 1.01 and h <= 1.01 and x <= 1 and y <= 1
    evidence.corners += x < w <= width + 1 and y < h <= height + 1
    if w < 0 or h < 0:
        notes['boxes of negative size turned round'] += 1
        x, y, w, h = min(x, x + w), min(y, y + h), abs(w), abs(h)
    if x < 0 or y < 0 or x + w > width + 0.01 or y + h > height + 0.01:
        area, x2, y2 = w * h, min(x + w, width), min(y + h, height)
        x, y = max(x, 0), max(y, 0)
        w, h = max(x2 - x, 0), max(y2 - y, 0)
        notes['boxes clipped to their image'] += w * h > 0
        if w * h < 0.8 * area:
            evidence.outside += 1
            evidence.example = f'annotation {annotation.id} is {box} in an image of {width:g}x{height:g}'
    if not w or not h:
        notes['empty annotations dropped'] += 1
        return False
    annotation.bbox = [x, y, w, h]
    if not annotation.area or not annotation.area > 0:
        notes['areas filled in'] += 1
        annotation.area = w * h
    annotation.iscrowd, annotation.ignore = int(bool(annotation.iscrowd or annotation.ignore)), 0
    return True
