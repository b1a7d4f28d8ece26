"""Reading folders that have a label file for each image, beside the same labels in one COCO file."""

import json
import os
import tempfile
import time
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from mmdet_augfpn.data import DataOptions, prepare
from mmdet_augfpn.data.formats import FORMATS
from mmdet_augfpn.tables import markdown_table

from .timing import number

SIDE, OBJECTS = 64, 7  # tiny images, so that decoding them does not hide the labels; COCO's objects an image


def run(images: int = 10_000) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        _generate(Path(folder), images)
        for name in FORMATS:
            os.environ['AUGFPN_CACHE'] = f'{folder}/.cache/{name}'
            seconds = []
            for _ in ('first', 'cached'):
                start = time.process_time()
                prepare(folder, DataOptions(format=name))
                seconds.append(number(time.process_time() - start))
            rows.append([name, *seconds])
    return markdown_table([f'Format, {images:,} images', 'First time, CPU s', 'Cached, CPU s'], rows)


def _generate(root: Path, images: int) -> None:
    random, picture = np.random.default_rng(0), BytesIO()
    Image.new('RGB', (SIDE, SIDE)).save(picture, 'JPEG')
    for folder in ('images', 'labels', 'xml', 'labelme'):
        (root / folder).mkdir()
    coco: dict[str, list] = dict(images=[], annotations=[], categories=[dict(id=id, name=id) for id in range(OBJECTS)])
    for index in range(images):
        boxes = list(enumerate(random.integers(2, SIDE // 2, (OBJECTS, 4)).tolist()))
        (root / f'images/{index}.jpg').write_bytes(picture.getvalue())
        (root / f'labels/{index}.txt').write_text(''.join(_yolo_row(label, *box) for label, box in boxes))
        (root / f'xml/{index}.xml').write_text(_voc_file(boxes))
        shapes = [
            dict(label=str(label), points=[[x, y], [x + w, y + h]], shape_type='rectangle')
            for label, (x, y, w, h) in boxes
        ]
        labelme = dict(shapes=shapes, imagePath=f'{index}.jpg', imageWidth=SIDE, imageHeight=SIDE)
        (root / f'labelme/{index}.json').write_text(json.dumps(labelme, indent=2))
        coco['images'].append(dict(id=index, file_name=f'{index}.jpg', width=SIDE, height=SIDE))
        coco['annotations'] += [dict(image_id=index, category_id=label, bbox=box) for label, box in boxes]
    (root / 'train.json').write_text(json.dumps(coco))


def _yolo_row(label: int, x: int, y: int, w: int, h: int) -> str:
    return f'{label} {(x + w / 2) / SIDE:.6f} {(y + h / 2) / SIDE:.6f} {w / SIDE:.6f} {h / SIDE:.6f}\n'


def _voc_file(boxes: list[tuple[int, list[int]]]) -> str:
    objects = ''.join(
        f'<object><name>{label}</name><difficult>0</difficult><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>'
        f'<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>\n'
        for label, (x, y, w, h) in boxes
    )
    return f'<annotation><size><width>{SIDE}</width><height>{SIDE}</height></size>\n{objects}</annotation>'
