"""Random objects and detections, full of ties and of sizes on COCO's borders, and their scoring."""

import json

import numpy as np
import torch
from pycocotools import mask as rle

CLASSES = ('a', 'b', 'c', 'never labelled')
SIDE = 160


def outline(box):
    """A triangle, so that a mask's area and overlaps are not its box's."""
    x, y, w, h = box
    return [[x, y, x + w, y, x, y + h]]


def scene(seed, images=4, most=40):
    """A COCO file's content, and MMDetection's data samples with detections."""
    random = np.random.default_rng(seed)
    ids, annotations, samples = random.permutation(50)[:images].tolist(), [], []
    for number, image in enumerate(ids):
        count = 0 if number == 1 else int(random.integers(1, 16))
        boxes = np.hstack([random.integers(0, 4, (16, 2)) * 8, random.choice([24, 32, 40, 96, 104], (16, 2))])
        labels = random.integers(0, 3, 16)
        for box, label in zip(boxes[:count].tolist(), labels.tolist()):
            one = dict(id=len(annotations) + 1, image_id=image, category_id=2 * label + 1, bbox=box)
            crowd = int(random.random() < 0.15)
            annotations.append(one | dict(area=box[2] * box[3], iscrowd=crowd, segmentation=outline(box)))
        near = random.integers(0, 16, 0 if number == 2 else most)
        found = boxes[near] + 4 * random.integers(0, 3, (len(near), 4))
        instances = dict(
            bboxes=torch.tensor(np.hstack([found[:, :2], found[:, :2] + found[:, 2:]])).float(),
            labels=torch.tensor(np.where(random.random(len(near)) < 0.8, labels[near], random.integers(4))),
            scores=torch.tensor(random.integers(1, 20, len(near)) / 20).float(),
            mask_scores=torch.tensor(random.random(len(near))).float(),
            masks=[rle.frPyObjects(outline(box), SIDE, SIDE)[0] for box in found.tolist()],
        )
        samples.append(dict(img_id=image, ori_shape=(SIDE, SIDE), pred_instances=instances))
    categories = [dict(id=2 * label + 1, name=name) for label, name in enumerate(CLASSES)]
    records = [dict(id=image, width=SIDE, height=SIDE) for image in ids]
    return dict(info={}, images=records, categories=categories, annotations=annotations), samples


def scored(kind, coco, samples, folder, classes=CLASSES, **options):
    """The metric, and what it returned."""
    if coco:
        (folder / 'truth.json').write_text(json.dumps(coco))
    metric = kind(coco and str(folder / 'truth.json'), **options)
    metric.dataset_meta = dict(classes=classes)
    metric.process({}, samples)
    return metric, metric.evaluate(len(samples))
