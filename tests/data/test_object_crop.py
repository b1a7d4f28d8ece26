import numpy as np
import torch
from mmdet.structures.bbox import HorizontalBoxes

from mmdet_augfpn.data import ObjectCrop

WIDTH, HEIGHT = 200, 120


def cropped(boxes, ignored=None, size=(64, 48), labels=None, **options):
    """The crop's corner, read from its pixels, and the results."""
    image = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), axis=2)
    results = ObjectCrop(size, **options)(
        dict(
            img=image,
            gt_bboxes=HorizontalBoxes(torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4)),
            gt_bboxes_labels=np.array(labels or range(len(boxes))),
            gt_ignore_flags=np.array(ignored or [False] * len(boxes), dtype=bool),
        )
    )
    return results['img'][0, 0], results


def test_holds_an_object_whole_and_never_aims_at_a_crowd():
    np.random.seed(0)
    box, corners = np.array([150.5, 80.5, 190.5, 110.5]), set()
    for _ in range(40):
        corner, results = cropped([[0, 0, 20, 20], box.tolist()], [True, False], around_object=1)
        assert results['img_shape'] == (48, 64) and results['gt_bboxes_labels'].tolist() == [1]
        assert results['gt_bboxes'].numpy().tolist() == [(box - np.tile(corner, 2)).tolist()]
        corners.add(tuple(corner))
    assert len(corners) > 20


def test_each_class_in_the_image_is_aimed_at_equally_often():
    np.random.seed(0)
    boxes, labels = [[0, 0, 9, 9]] * 9 + [[190, 110, 199, 119]], [3] * 9 + [1]
    shown = [cropped(boxes, labels=labels, around_object=1)[1]['gt_bboxes_labels'][0] for _ in range(100)]
    assert 35 < shown.count(1) < 65


def test_an_object_that_is_mostly_cut_off_is_ignored():
    np.random.seed(0)
    outcomes = set()
    for _ in range(100):
        _, results = cropped([[60, 40, 120, 80]], around_object=0)
        for area, is_ignored in zip(results['gt_bboxes'].areas, results['gt_ignore_flags']):
            assert is_ignored == (area < 0.2 * 60 * 40)
        outcomes.add(tuple(results['gt_ignore_flags']))
    assert outcomes == {(), (True,), (False,)}


def test_a_small_or_empty_image_passes_whole():
    corner, results = cropped([], size=(256, 256))
    assert corner.tolist() == [0, 0] and results['img_shape'] == (HEIGHT, WIDTH)
