"""Draws detections on a picture."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from mmengine.structures import InstanceData
from PIL import Image, ImageColor, ImageDraw, ImageFont

from ..files import whole_file
from .figures import COLOURS, colour
from .names import font_for, legible_name, legible_text

ENLARGED_SIDE = 576  # a smaller picture is enlarged, by a whole factor, towards this
LONGEST_SIDE = 65_000  # JPEG allows little more
NARROWEST = (160, 24)  # a margin makes a thin picture wide and high enough for a name
MOST_NAMED = 100  # more names would hide the picture
LONGEST_NAME = 60
MOST_NOTES = 8


def draw_detections(image: np.ndarray, found: InstanceData, classes: Sequence[str], path: Path) -> None:
    """Saves a BGR `image` with the boxes and masks of `found`, and the names of the best of them."""
    height, width = image.shape[:2]
    longest = max(height, width)
    zoom = min(max(1, ENLARGED_SIDE // longest), LONGEST_SIDE / longest)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    picture = Image.new('RGB', (max(size[0], NARROWEST[0]), max(size[1], NARROWEST[1])), 'grey')
    picture.paste(_with_masks(image, found).resize(size))
    _draw_boxes(picture, found, classes, zoom, size)
    with whole_file(path) as partial:
        _with_notes(picture, classes, found.labels.tolist(), _text_size(picture, found)).save(partial, quality=90)


def annotated_frame(image: np.ndarray, found: InstanceData, classes: Sequence[str]) -> np.ndarray:
    """The same for a video, whose BGR frames keep their size."""
    picture = _with_masks(image, found)
    _draw_boxes(picture, found, classes, 1, picture.size)
    return cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR)


def _best_first(found: InstanceData) -> np.ndarray:
    return np.argsort(-found.scores.float().numpy(), kind='stable')


def _with_masks(image: np.ndarray, found: InstanceData) -> Image.Image:
    pixels = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    if 'masks' in found:
        _tint(pixels, found, _best_first(found)[::-1])
    return Image.fromarray(pixels)


def _text_size(picture: Image.Image, found: InstanceData) -> int:
    size = max(10, min(max(picture.size) // 50, min(picture.size) // 12))
    return max(10, size // 2) if len(found) > MOST_NAMED else size


def _draw_boxes(
    picture: Image.Image, found: InstanceData, classes: Sequence[str], zoom: float, size: tuple[int, int]
) -> None:
    """`picture` shows the image at `zoom`, in its top left `size` pixels."""
    pen, text_size, best_first = ImageDraw.Draw(picture), _text_size(picture, found), _best_first(found)
    labels, scores = found.labels.tolist(), found.scores.tolist()
    corners = np.nan_to_num(found.bboxes.float().numpy()).astype(float).reshape(-1, 2, 2) * zoom
    boxes = np.sort(corners, axis=1).clip(0, size).reshape(-1, 4).tolist()
    for index in best_first[::-1]:
        pen.rectangle(boxes[index], outline=colour(labels[index]), width=max(1, text_size // 5))
    for index in best_first[:MOST_NAMED][::-1]:
        name = legible_name(classes, labels[index])[:LONGEST_NAME]
        text, font = f'{name} {scores[index]:.2f}', _font(font_for(name), text_size)
        tag_width, tag_height = pen.textlength(text, font) + 4, text_size + 3
        x, y = max(0, min(boxes[index][0], picture.width - tag_width)), max(0, boxes[index][1] - tag_height)
        pen.rectangle((x, y, x + tag_width, y + tag_height), fill=colour(labels[index]))
        pen.text((x + 2, y + tag_height / 2), text, 'white', font, anchor='lm')


def _with_notes(picture: Image.Image, classes: Sequence[str], labels: list[int], text_size: int) -> Image.Image:
    """Says below the picture why a class goes by its number, and which name that stands for."""
    names = {label: legible_text(classes[label]) for label in sorted(set(labels))}
    numbered = {label: name for label, name in names.items() if name != legible_name(classes, label)}
    if not numbered:
        return picture
    notes = [f'class {label}: no font for "{name}"' for label, name in numbered.items()][:MOST_NOTES]
    line_height = min(text_size, 50) + 4
    page = Image.new('RGB', (picture.width, picture.height + line_height * len(notes)), 'white')
    page.paste(picture)
    for row, note in enumerate(notes):
        place = 2, picture.height + row * line_height
        ImageDraw.Draw(page).text(place, note[: 4 * LONGEST_NAME], 'black', _font(font_for(''), line_height - 4))
    return page


def _tint(pixels: np.ndarray, found: InstanceData, order: np.ndarray) -> None:
    """Where masks overlap, the last in `order` shows."""
    ink = np.full(pixels.shape[:2], -1, np.int8)
    for index in order.tolist():
        ink[np.asarray(found.masks[index], bool)] = int(found.labels[index]) % len(COLOURS)
    inks, covered = np.array([ImageColor.getrgb(one) for one in COLOURS], np.float32), ink >= 0
    pixels[covered] = 0.55 * pixels[covered] + 0.45 * inks[ink[covered]]


@lru_cache(64)
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
