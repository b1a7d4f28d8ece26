import json

import cv2
import numpy as np

from mmdet_augfpn.data import DataOptions, prepare
from mmdet_augfpn.data.shapes import CLASSES, write_shapes

AREAS = dict(disc=np.pi / 4, square=1, triangle=1 / 2)


def test_each_box_holds_its_shape(tmp_path):
    write_shapes(tmp_path, train=3, val=1)
    data = prepare(tmp_path, DataOptions())
    assert data.classes == CLASSES and len(data.summary.splitlines()) == 5  # nothing was repaired
    annotations = json.loads((tmp_path / 'train.json').read_text())['annotations']
    assert len(annotations) > 6
    for one in annotations:
        x, y, w, h = one['bbox']
        is_bright = (
            cv2.imread(str(tmp_path / f'images/train_{one["image_id"]:03}.jpg'))[y : y + h, x : x + w].max(2) > 170
        )
        assert abs(is_bright.mean() - AREAS[CLASSES[one['category_id']]]) < 0.12


def test_the_shapes_are_those_that_the_documented_scores_were_measured_on(tmp_path):
    write_shapes(tmp_path, train=1, val=1)
    largest = json.loads((tmp_path / 'val.json').read_text())['annotations'][0]
    assert (largest['category_id'], largest['bbox']) == (1, [63, 3, 112, 112])
