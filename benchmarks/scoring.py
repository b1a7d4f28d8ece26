"""Scoring, against pycocotools: `python -m benchmarks.scoring ANNOTATIONS.json`.

The detections are the file's boxes, shaken, and boxes anywhere. Masks are the ellipses inside the boxes. Our time is
that of the metric's `evaluate`. The others get their records ready-made, without the JSON file of `CocoMetric`.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmdet_augfpn.scoring import FastCocoMetric
from mmdet_augfpn.scoring.metric import AP_SETTINGS
from mmdet_augfpn.tables import markdown_table

from .timing import against_first, machine, medians

DETECTIONS = 40
"""In each image."""
SMALL_SET = 100


def run(annotations: Path) -> str:
    whole, rows = json.loads(annotations.read_bytes()), []
    for count, repeats in ((SMALL_SET, 3), (len(whole['images']), 1)):
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
            file = Path(folder, 'truth.json')
            file.write_text(json.dumps(_first_images(whole, count)))
            results = _detections(COCO(file))
            for kind in ('bbox', 'segm'):
                times = _times(file, results, kind, repeats)
                rows.append([f'{count:,}', kind, *(', '.join(against_first(times, name)) for name in times)])
    return markdown_table(['Images', 'Metric', *(f'{name}, ms' for name in times)], rows)


def _times(file: Path, results: list[dict], kind: str, repeats: int) -> dict[str, float]:
    figures: list[list[float]] = []
    sides = {'pycocotools': _like_pycocotools(COCO(file), COCOeval, results, kind, figures)}
    if find_spec('faster_coco_eval'):
        other = import_module('faster_coco_eval')
        sides['faster-coco-eval'] = _like_pycocotools(other.COCO(str(file)), other.COCOeval_faster, results, kind, [])
    metric = FastCocoMetric(str(file), kind)
    metric.dataset_meta = dict(classes=[category['name'] for category in metric._coco_api.cats.values()])

    def ours() -> None:
        metric.results.extend(({}, result) for result in results)
        metric.evaluate(len(results))
        figures.append([metric.evaluations[0].figures[name] for name in AP_SETTINGS])

    times = medians(sides | dict(ours=ours), repeats, warm_up=0)
    if np.ptp(figures, axis=0).max() > 1e-12:
        raise ValueError(f'The figures differ: {figures[:2]}')
    return times


def _like_pycocotools(truth: COCO, evaluator: type, results: list[dict], kind: str, figures: list) -> Callable:
    categories, records = list(truth.cats), []
    for result in results:
        for (x1, y1, x2, y2), mask, label, score in zip(*map(result.get, ('bboxes', 'masks', 'labels', 'scores'))):
            shape = dict(bbox=[*map(float, (x1, y1, x2 - x1, y2 - y1))]) if kind == 'bbox' else dict(segmentation=mask)
            records.append(dict(image_id=result['img_id'], category_id=categories[label], score=float(score), **shape))

    def evaluate() -> None:
        evaluation = evaluator(truth, truth.loadRes([record.copy() for record in records]), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        figures.append(list(evaluation.stats[:6]))

    return evaluate


def _first_images(coco: dict, count: int) -> dict:
    ids = {image['id'] for image in coco['images'][:count]}
    kept = [one | dict(segmentation=_ellipse(one['bbox'])) for one in coco['annotations'] if one['image_id'] in ids]
    return coco | dict(images=coco['images'][:count], annotations=kept)


def _ellipse(box: list[float]) -> list[list[float]]:
    angles, half = np.linspace(0, 2 * np.pi, 16, endpoint=False), np.array(box[2:]) / 2
    return [(box[:2] + half * (1 + np.stack([np.cos(angles), np.sin(angles)], axis=1))).round(2).ravel().tolist()]


def _detections(truth: COCO) -> list[dict]:
    """Half of them lie near an object, mostly have its class, and score higher the nearer they are."""
    random, results = np.random.default_rng(0), []
    label_of = {category: label for label, category in enumerate(truth.cats)}
    for image_id, image in truth.imgs.items():
        sides, objects = np.array([image['width'], image['height']] * 2), truth.imgToAnns[image_id]
        boxes = random.uniform(0.02, 0.5, (DETECTIONS, 4)) * sides
        labels, scores = random.integers(len(label_of), size=DETECTIONS), random.uniform(0.05, 0.4, DETECTIONS)
        for row in range(DETECTIONS // 2 if objects else 0):
            one, shake = objects[row % len(objects)], random.uniform(0.01, 0.3)
            boxes[row] = np.abs(one['bbox'] + shake * random.normal(size=4) * np.tile(one['bbox'][2:], 2))
            labels[row] = label_of[one['category_id']] if random.random() < 0.8 else labels[row]
            scores[row] += 0.6 - 2 * shake
        masks = [rle.frPyObjects(_ellipse(box), image['height'], image['width'])[0] for box in boxes.tolist()]
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        results.append(dict(img_id=image_id, bboxes=corners, labels=labels, scores=scores, masks=masks))
    return results


if __name__ == '__main__':
    print(machine(), run(Path(sys.argv[1])), sep='\n\n')
