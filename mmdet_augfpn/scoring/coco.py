"""From COCO's records and MMDetection's results to rows."""

from collections.abc import Mapping, Sequence

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO

from .instances import Detections, Objects

_AREAS_AT_ONCE = 255  # some releases of pycocotools count them in a byte


def objects_of(truth: COCO, image_ids: Sequence, category_ids: Sequence, masks: bool) -> Objects:
    """The places of an object's ids in these lists are its image and its label. Others are left out."""
    labels = {category: label for label, category in enumerate(category_ids)}
    rows = [
        (image, one)
        for image, image_id in enumerate(image_ids)
        for one in truth.imgToAnns.get(image_id, ())
        if one['category_id'] in labels
    ]
    records = [one for _, one in rows]
    return Objects(
        images=np.array([image for image, _ in rows], np.int64),
        labels=np.array([labels[one['category_id']] for one in records], np.int64),
        boxes=np.array([one.get('bbox') or (0, 0, 0, 0) for one in records], float).reshape(-1, 4),
        masks=np.array([truth.annToRLE(one) for one in records], object) if masks else None,
        areas=np.array([one['area'] for one in records], float),
        is_crowd=np.array([bool(one.get('iscrowd')) for one in records], bool),
    )


def detections_of(results: Sequence[Mapping], image_ids: Sequence, masks: bool) -> Detections:
    """The best first. `results` are as `CocoMetric.process` keeps them: a dict of arrays for each image."""
    places = {image_id: place for place, image_id in enumerate(image_ids)}
    if unknown := [one['img_id'] for one in results if one['img_id'] not in places]:
        raise ValueError(f"The evaluator's ann_file has no image {unknown[0]}. Give it the file of the data set.")
    if masks and any(len(one['labels']) and 'masks' not in one for one in results):
        raise ValueError("The evaluator's metric is 'segm', but the model gives no masks.")
    corners = np.concatenate([one['bboxes'].reshape(-1, 4) for one in results], dtype=float)
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    shapes = [mask for one in results for mask in one.get('masks', ())] if masks else None
    scores = [one.get('mask_scores', one['scores']) if masks else one['scores'] for one in results]
    images = np.array([places[one['img_id']] for one in results], np.int64)
    return Detections(
        images=images.repeat([len(one['labels']) for one in results]),
        labels=np.concatenate([one['labels'] for one in results]).astype(np.int64),
        boxes=boxes,
        masks=None if shapes is None else np.array(shapes, object),
        areas=boxes[:, 2] * boxes[:, 3] if shapes is None else _areas(shapes),
        scores=np.concatenate(scores, dtype=float),
    ).best_first()


def _areas(masks: list[dict]) -> np.ndarray:
    parts = (masks[start : start + _AREAS_AT_ONCE] for start in range(0, len(masks), _AREAS_AT_ONCE))
    return np.concatenate([np.empty(0), *map(rle.area, parts)])
