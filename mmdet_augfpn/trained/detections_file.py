"""Saves detections as pictures and JSON."""

import json
import os
import sys
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from mmdet.structures.mask import encode_mask_results
from tqdm import tqdm

from ..files import write_whole
from ..pictures.detections import draw_detections
from .detect import Detected, Failed, cause_of, detect_images

_LONGEST_NAME = 255  # bytes, on the usual file systems


def picture_names(paths: Sequence[Path], out: Path, tag: str) -> dict[Path, Path]:
    """Where each image's picture goes: its place among the inputs, so that equal names do not collide."""
    folders = {path: Path(os.path.abspath(path)).parent for path in paths}
    common = os.path.commonpath(list(folders.values()))
    return {path: out / folder.relative_to(common) / _tagged(path.name, tag) for path, folder in folders.items()}


def _tagged(name: str, tag: str) -> str:
    if len(os.fsencode(f'{name}.{tag}')) > _LONGEST_NAME:
        name = f'{name[:50]}-{sha256(os.fsencode(name)).hexdigest()[:12]}'
    return f'{name}.{tag}'


def save_detections(model: Any, paths: Sequence[Path], out: Path, min_score: float) -> list[Failed]:
    """Writes a picture for each image and `out`/detections.json. Returns the images that gave no result."""
    classes, pictures = model.dataset_meta['classes'], picture_names(paths, out, 'detections.jpg')
    records, failures = [], []
    try:
        for result in detect_images(model, paths, min_score):
            if isinstance(result, Failed):
                tqdm.write(f'{result.path}: {result.cause}', sys.stderr)
                failures.append(result)
                records.append({'file': str(result.path), 'error': result.cause})
                continue
            records.append(_record(result, classes))
            try:
                draw_detections(result.picture, result.found, classes, pictures[result.path])
            except (ValueError, OSError) as error:
                failures.append(Failed(result.path, f'its picture was not drawn ({cause_of(error)})'))
    finally:  # an interrupted run keeps what it has found
        if records:
            write_whole(out / 'detections.json', json.dumps(records, indent=1))
    return failures


def _record(result: Detected, classes: Sequence[str]) -> dict:
    found = result.found
    objects = [
        dict(label=classes[label], score=round(score, 4), box=[round(value, 2) for value in box])
        for box, label, score in zip(found.bboxes.tolist(), found.labels.tolist(), found.scores.tolist())
    ]
    for one, mask in zip(objects, encode_mask_results(found.masks.numpy()) if 'masks' in found else ()):
        one['mask'] = dict(size=mask['size'], counts=mask['counts'].decode())
    height, width = result.picture.shape[:2]
    return dict(file=str(result.path), width=width, height=height, detections=objects)
