"""Completes and repairs the boxes of one annotation file."""

import math
from collections import Counter
from pathlib import Path

import msgspec

from .masks import box_around, clean_mask
from .records import NOTHING, Annotation, Image


class BoxRepairs:
    """Counts its repairs in `notes`, and what the boxes look like: no single box shows that it is in another format."""

    def __init__(self, notes: Counter[str]) -> None:
        self.notes = notes
        self.boxes = self.like_fractions = self.like_corners = self.far_outside = 0
        self.example = ''

    def repair(self, annotation: Annotation, image: Image) -> bool:
        """Completes an annotation in place. False if nothing is left of it."""
        annotation.segmentation = clean_mask(annotation.segmentation, image)
        has_mask = annotation.segmentation is not NOTHING
        box = annotation.bbox
        if not box or not any(box):
            if not has_mask:
                self.notes['empty annotations dropped'] += 1
                return False
            self.notes['boxes taken from their mask'] += 1
            box = box_around(annotation.segmentation)
        if len(box) != 4 or not math.isfinite(sum(box)):
            raise ValueError(f'has bbox {box[:8]}, which is not x, y, width, height')
        x, y, w, h = box
        self.boxes += 1
        self.like_fractions += w <= 1.01 and h <= 1.01 and x <= 1 and y <= 1
        self.like_corners += x < w <= image.width + 1 and y < h <= image.height + 1
        if w < 0 or h < 0:
            self.notes['boxes of negative size turned round'] += 1
            x, y, w, h = min(x, x + w), min(y, y + h), abs(w), abs(h)
        labelled_area = w * h
        if not has_mask and (degrees := _rotation(annotation)):  # a mask is exported as it is seen, and so is its box
            self.notes['rotated boxes replaced by the upright box around them'] += 1
            x, y, w, h = _around_rotated(x, y, w, h, degrees)
        if x < 0 or y < 0 or x + w > image.width + 0.01 or y + h > image.height + 0.01:
            right, bottom = min(x + w, image.width), min(y + h, image.height)
            x, y = max(x, 0), max(y, 0)
            w, h = max(right - x, 0), max(bottom - y, 0)
            if w and h:
                self.notes['boxes clipped to their image'] += 1
            if w * h < 0.8 * labelled_area:
                self.far_outside += 1
                self.example = f'annotation {annotation.id} is {box} in an image of {image.width:g}x{image.height:g}'
        if not w or not h:
            self.notes['empty annotations dropped'] += 1
            return False
        if w < 1 or h < 1:
            self.notes['boxes under a pixel wide or high, which are scored but not trained on'] += 1
        if not annotation.area or not 0 < annotation.area < math.inf:
            self.notes['areas filled in'] += 1
            annotation.area = w * h
        annotation.bbox, annotation.attributes = [x, y, w, h], NOTHING
        annotation.iscrowd, annotation.ignore = int(bool(annotation.iscrowd or annotation.ignore)), 0
        return True

    def refuse_other_formats(self, source: Path) -> None:
        if self.boxes and self.like_fractions == self.boxes:
            raise ValueError(f'{source}: no box reaches past 1. Boxes are in pixels, not fractions of the image.')
        if self.far_outside > self.boxes / 10 and self.like_corners == self.boxes:
            raise ValueError(f'{source}: the boxes look like x1, y1, x2, y2, not x, y, width, height: {self.example}.')
        if self.far_outside > max(2, self.boxes / 4):
            raise ValueError(
                f'{source}: {self.far_outside} of {self.boxes} boxes run far outside their image: {self.example}. '
                'COCO boxes are x, y, width, height in pixels, from the top left corner; YOLO gives the centre.'
            )


def _rotation(annotation: Annotation) -> float:
    """CVAT writes a rotated rectangle as the unrotated one, with the degrees among its attributes."""
    if annotation.attributes is NOTHING:
        return 0
    try:
        degrees = float(msgspec.json.decode(annotation.attributes)['rotation'])
    except (KeyError, TypeError, ValueError):  # no such attribute, or a user's own of that name
        return 0
    return degrees % 180 if math.isfinite(degrees) else 0


def _around_rotated(x: float, y: float, w: float, h: float, degrees: float) -> tuple[float, float, float, float]:
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = w * cos + h * sin, w * sin + h * cos
    return x + (w - width) / 2, y + (h - height) / 2, width, height
