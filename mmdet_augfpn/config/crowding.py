"""Raises a model's caps on boxes, which suit COCO, for data with more objects in an image."""

import math

from mmengine import Config

from ..scoring import COCO_DETECTIONS
from .walking import sections, type_of

_DETECTION_CAPS = ('max_per_img', 'max_per_image', 'max_num', 'nms_post', 'topk', 'corner_topk', 'num_dets')
_QUERY_COUNTS = ('num_queries', 'num_proposals')


def make_room(cfg: Config, most_objects: int, keep_model: bool) -> list[str]:
    """Changes `cfg` in place, and returns the changes. No cap is lowered, and data such as COCO's changes nothing.

    A model may report half as many boxes again as there are objects. An RPN proposes twice that, and NMS is given
    four times that on each level, since an object brings several candidates.
    """
    if most_objects <= COCO_DETECTIONS:
        return []
    detections = 100 * math.ceil(1.5 * most_objects / 100)
    parts = list(sections(cfg.model, 'model')) + list(sections(cfg.get('tta_model'), 'tta_model'))
    changes = []
    fits_its_proposals = bool(cfg.get('fit_to_data'))  # such a recipe trains on crops, and not on the fullest image

    def at_least(path: str, section: dict, key: str, count: int) -> None:
        if 0 < (section.get(key) or 0) < count:  # -1 and None are no cap
            section[key] = count
            changes.append(f'{path}.{key}={count}')

    if not keep_model:
        for path, section in parts:
            for key in _QUERY_COUNTS:
                at_least(path, section, key, detections)
            if 'assigner' in path and type_of(section) == 'MaxIoUAssigner':  # it holds all pairs of object and anchor
                section['type'] = 'FastMaxIoUAssigner'
                changes.append(f'{path}.type=FastMaxIoUAssigner')
    queries = [section[key] for _, section in parts for key in _QUERY_COUNTS if section.get(key)]
    reportable = min([detections, *queries])  # DETR and its kin give one box a query

    for path, section in parts:
        names = path.split('.')
        at_test_time = 'test_cfg' in names or 'tta_cfg' in names
        proposes_in_training = 'rpn_proposal' in names and not fits_its_proposals
        proposes = proposes_in_training or (at_test_time and 'rpn' in names)
        if at_test_time or proposes:
            at_least(path, section, 'nms_pre', 4 * detections)
            for key in _DETECTION_CAPS:
                at_least(path, section, key, 2 * detections if proposes else reportable)
    return changes
