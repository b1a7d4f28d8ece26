"""Preparing a data set of COCO's size, against stock MMDetection's time to load it."""

import json
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from io import BytesIO
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from mmdet.datasets import CocoDataset
from PIL import Image

from mmdet_augfpn.data import DataOptions, prepare
from mmdet_augfpn.tables import markdown_table

from .timing import number


def run() -> str:
    rows = []
    for images in (11_800, 118_000):
        with tempfile.TemporaryDirectory() as folder:
            cells = []
            for task in (_generate, _stock, _ours, _ours):  # each in a fresh process, for its peak memory
                with ProcessPoolExecutor(1, get_context('spawn')) as pool:
                    cells += pool.submit(_measured, task, Path(folder), images).result()
        rows.append([f'{images:,}', *cells[2:]])
    header = ['Images', 'Stock load, s', 'MiB', 'Prepare and load, s', 'MiB', 'The same, cached, s', 'MiB']
    return markdown_table(header, rows)


def _measured(task: Callable, folder: Path, images: int) -> list[str]:
    os.environ['AUGFPN_CACHE'] = str(folder / '.cache')
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    with redirect_stdout(None):
        task(folder, images)
    return [
        number(time.perf_counter() - start),
        number((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024),
    ]


def _generate(folder: Path, images: int) -> None:
    """As COCO train has: 7.3 objects an image, each with a polygon of 24 points. The images are small copies of one."""
    random, picture = np.random.default_rng(0), BytesIO()
    Image.new('RGB', (640, 480)).save(picture, 'JPEG')
    (folder / 'images').mkdir()
    categories = [dict(id=id, name=name) for id, name in enumerate(CocoDataset.METAINFO['classes'], 1)]
    for split, count in dict(train=images, val=10).items():
        records = [dict(id=id, file_name=f'{split}{id}.jpg', width=640, height=480) for id in range(count)]
        for record in records:
            (folder / 'images' / str(record['file_name'])).write_bytes(picture.getvalue())
        annotations = [
            dict(
                id=id,
                image_id=id % count,
                category_id=id % 80 + 1,
                bbox=row[:4],
                area=row[2] * row[3],
                iscrowd=0,
                segmentation=[row[4:]],
            )
            for id, row in enumerate(random.uniform(2, 230, (count * 860 // 118, 52)).round(2).tolist(), 1)
        ]
        (folder / f'{split}.json').write_text(
            json.dumps(dict(images=records, annotations=annotations, categories=categories))
        )


def _stock(folder: Path, images: int) -> None:
    CocoDataset(ann_file=str(folder / 'train.json'), data_prefix=dict(img=str(folder / 'images')))


def _ours(folder: Path, images: int) -> None:
    CocoDataset(ann_file=prepare(folder, DataOptions()).train, data_prefix=dict(img=str(folder)))
