"""Saves detections as pictures and JSON."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.structures.mask import encode_mask_results
from tqdm import tqdm

from ..files import write_whole
from ..pictures.detections import draw_detections
from .detect import detect_images


def picture_names(paths: Sequence[Path], out: Path, tag: str) -> dict[Path, Path]:
    """Where each image's picture goes: its place among the inputs, so that equal names do not collide."""
    common = os.path.commonpath([path.resolve().parent for path in paths])
    return {path: out / f'{(path.resolve().parent / path.name).relative_to(common)}.{tag}' for path in paths}


def save_detections(model: Any, paths: Sequence[Path], out: Path, min_score: float) -> list[Path]:
    """Writes a picture for each image and `out`/detections.json. Returns the images that could not be read."""
    classes, pictures = model.dataset_meta['classes'], picture_names(paths, out, 'detections.jpg')
    records, unreadable = [], []
    try:
        for path, image, found in detect_images(model, paths, min_score):
            if image is None or found is None:
                tqdm.write(f'Cannot read {path} as an image.', sys.stderr)
                unreadable.append(path)
                records.append(dict(file=str(path), error='cannot be read as an image'))
                continue
            draw_detections(image, found, classes, pictures[path])
            objects = [
                dict(label=classes[label], score=round(score, 4), box=[round(value, 2) for value in box])
                for box, label, score in zip(found.bboxes.tolist(), found.labels.tolist(), found.scores.tolist())
            ]
            for one, mask in zip(objects, encode_mask_results(found.masks.numpy()) if 'masks' in found else ()):
                one['mask'] = dict(size=mask['size'], counts=mask['counts'].decode())
            records.append(dict(file=str(path), width=image.shape[1], height=image.shape[0], detections=objects))  # type: ignore[dict-item]
    finally:  # an interrupted run keeps what it has found
        write_whole(out / 'detections.json', json.dumps(records, indent=1))
    return unreadable
