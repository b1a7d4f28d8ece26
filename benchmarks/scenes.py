"""Generated images that cost a detector what COCO's do, and that it learns from scratch in a few hundred steps.

The image sizes, the 80 classes and the number and sizes of the objects follow COCO val2017. The objects are
coloured ellipses, of the first three classes.
"""

import json
from pathlib import Path

import cv2
import numpy as np

# The commonest widths and heights, and how many of 5,000 images have them.
IMAGE_SIZES = {(640, 480): 1061, (640, 427): 606, (480, 640): 336, (500, 375): 240, (427, 640): 171, (612, 612): 106}
CLASSES, OBJECTS_AN_IMAGE = 80, 7.3
# An object's size, as a share of the image's shorter side, is about log-normal.
MEDIAN_SIZE, SIZE_SPREAD = 0.13, 1.1


def write_scenes(folder: Path, train: int, val: int) -> None:
    """Writes train.json, val.json and images/; always the same ones."""
    random = np.random.default_rng(0)
    sizes, frequencies = list(IMAGE_SIZES), np.array(list(IMAGE_SIZES.values()))
    categories = [dict(id=label, name=f'class {label}') for label in range(CLASSES)]
    (folder / 'images').mkdir(parents=True)
    for split, count in dict(train=train, val=val).items():
        images, annotations = [], []
        for id in range(1, count + 1):
            width, height = sizes[random.choice(len(sizes), p=frequencies / frequencies.sum())]
            picture, objects = _scene(random, width, height)
            cv2.imwrite(str(folder / 'images' / f'{split}_{id}.jpg'), picture)
            images.append(dict(id=id, file_name=f'{split}_{id}.jpg', width=width, height=height))
            annotations += [dict(found, image_id=id) for found in objects]
        content = dict(images=images, annotations=annotations, categories=categories)
        (folder / f'{split}.json').write_text(json.dumps(content))


def _scene(random: np.random.Generator, width: int, height: int) -> tuple[np.ndarray, list[dict]]:
    picture = cv2.resize(random.integers(0, 90, (8, 8, 3), dtype=np.uint8), (width, height))
    shares = random.lognormal(np.log(MEDIAN_SIZE), SIZE_SPREAD, random.geometric(1 / OBJECTS_AN_IMAGE))
    objects = []
    for share in sorted(shares.clip(0.02, 0.7), reverse=True):  # the small ones are drawn last, on top
        stretch = 2 ** random.uniform(-0.5, 0.5)
        w, h = (int(share * min(width, height) * factor) for factor in (stretch, 1 / stretch))
        x, y, label = (int(random.integers(limit)) for limit in (width - w, height - h, 3))
        colour = random.integers(0, 140, 3).tolist()
        colour[label] = 255
        outline = cv2.ellipse2Poly((x + w // 2, y + h // 2), (w // 2, h // 2), 0, 0, 360, 10)
        cv2.fillConvexPoly(picture, np.array(outline), colour)
        objects.append(
            dict(category_id=label, bbox=[x, y, w, h], area=w * h, segmentation=[np.ravel(outline).tolist()])
        )
    return picture, objects
