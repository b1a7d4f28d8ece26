"""A small generated data set: discs, squares and triangles of many sizes and colours."""

import json
from pathlib import Path

import cv2
import numpy as np

from ..files import write_whole

CLASSES = ('disc', 'square', 'triangle')
SIDE = 192


def write_shapes(folder: Path, train: int = 400, val: int = 48) -> None:
    """Writes train.json, val.json and images/; always the same ones."""
    random = np.random.default_rng(0)
    for split, count in dict(train=train, val=val).items():
        images, annotations = [], []
        for id in range(1, count + 1):
            picture, objects = _scene(random)
            images.append(dict(id=id, file_name=f'{split}_{id:03}.jpg', width=SIDE, height=SIDE))
            write_whole(folder / 'images' / f'{split}_{id:03}.jpg', cv2.imencode('.jpg', picture)[1].tobytes())
            annotations += [dict(image_id=id, **found) for found in objects]
        categories = [dict(id=id, name=name) for id, name in enumerate(CLASSES)]
        write_whole(
            folder / f'{split}.json', json.dumps(dict(images=images, annotations=annotations, categories=categories))
        )


def _scene(random: np.random.Generator) -> tuple[np.ndarray, list[dict]]:
    picture = cv2.resize(
        random.integers(10, 90, (6, 6, 3), dtype=np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
    )
    taken, objects = np.zeros((SIDE, SIDE), bool), []
    for size in np.sort(2 ** random.uniform(3.7, 7, 10)).astype(int)[::-1]:
        corner = x, y = random.integers(0, SIDE - size, 2)
        if taken[y : y + size, x : x + size].any():
            continue
        taken[y : y + size, x : x + size] = True
        label = int(random.integers(len(CLASSES)))
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        disc = (1 + np.stack([np.cos(angles), np.sin(angles)], axis=1)) / 2
        outline = corner + size * np.array([disc, [(0, 0), (1, 0), (1, 1), (0, 1)], [(0.5, 0), (1, 1), (0, 1)]][label])
        colour = random.permutation([255, *random.integers(60, 255, 2)]).tolist()
        cv2.fillPoly(picture, [((outline - 0.5) * 16).astype(np.int32)], colour, cv2.LINE_AA, shift=4)
        box = [int(x), int(y), int(size), int(size)]
        objects.append(dict(category_id=label, bbox=box, area=int(size**2), segmentation=[outline.flatten().tolist()]))
    return picture, objects
