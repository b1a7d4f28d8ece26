"""Draws detections on a picture."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from mmengine.structures import InstanceData
from PIL import Image, ImageColor, ImageDraw, ImageFont

from ..files import whole_file
from .figures import colour


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_manager.findfont('DejaVu Sans'), size)


def draw_detections(image: np.ndarray, found: InstanceData, classes: Sequence[str], path: Path) -> None:
    """Saves a BGR `image` with boxes, masks and names. Small pictures are enlarged so that the names are legible."""
    pixels = image[..., ::-1].copy()
    for mask, label in zip(found.get('masks', ()), found.labels.tolist()):
        pixels[mask.numpy()] = 0.55 * pixels[mask.numpy()] + 0.45 * np.array(ImageColor.getrgb(colour(label)))
    zoom = max(1, 576 // max(image.shape[:2]))
    picture = Image.fromarray(pixels).resize((image.shape[1] * zoom, image.shape[0] * zoom))
    pen, font = ImageDraw.Draw(picture), _font(max(picture.size) // 50)
    boxes = list(zip((found.bboxes * zoom).tolist(), found.labels.tolist(), found.scores.tolist()))[::-1]
    for box, label, _ in boxes:
        pen.rectangle(box, outline=colour(label), width=max(picture.size) // 280)
    for (x, y, *_), label, score in boxes:
        text = f'{" ".join(classes[label].split())} {score:.2f}'
        width, height = pen.textlength(text, font) + 4, font.size + 3
        x, y = max(0, min(x, picture.width - width)), max(0, y - height)
        pen.rectangle((x, y, x + width, y + height), fill=colour(label))
        pen.text((x + 2, y), text, 'white', font)
    with whole_file(path) as partial:
        picture.save(partial, quality=90)
