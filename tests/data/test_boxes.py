"""The repairs of single boxes, on the edge of each rule."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest

from mmdet_augfpn.data.boxes import BoxRepairs
from mmdet_augfpn.data.records import Annotation, Image

IMAGE = Image(1, 'a.jpg', 100, 50)


@pytest.mark.parametrize(
    'box, repaired, notes',
    [
        ([0, 0, 100.005, 50.005], [0, 0, 100.005, 50.005], []),
        ([5, 6, 1, 1], [5, 6, 1, 1], []),
        ([-1, 5, 9, 9], [0, 5, 8, 9], ['clipped']),
        ([5, -1, 9, 9], [5, 0, 9, 8], ['clipped']),
        ([95, 5, 5.015, 9], [95, 5, 5, 9], ['clipped']),
        ([5, 45, 9, 5.015], [5, 45, 9, 5], ['clipped']),
        ([20, 5, -8, 9], [12, 5, 8, 9], ['negative']),
        ([20, 15, 8, -9], [20, 6, 8, 9], ['negative']),
        ([5, 5, 0.5, 9], [5, 5, 0.5, 9], ['under a pixel']),
        ([5, 5, 9, 0.5], [5, 5, 9, 0.5], ['under a pixel']),
        ([5, 5, 9, 0], None, ['empty']),
        ([101, 5, 9, 9], None, ['empty']),
        ([5, 51, 9, 9], None, ['empty']),
        ([0, 0, 0, 0], None, ['empty']),
    ],
)
def test_a_repair_is_counted_once(box, repaired, notes):
    annotation, counts = Annotation(1, 1, bbox=box, area=7), Counter()
    is_kept = BoxRepairs(counts).repair(annotation, IMAGE)
    assert (annotation.bbox if is_kept else None) == repaired and annotation.area == 7
    assert all(words in note for words, note in zip(notes, counts.elements(), strict=True))


@pytest.mark.parametrize('area', [None, 0, -1, float('inf')])
def test_an_area_that_cannot_be_is_the_boxs(area):
    BoxRepairs(counts := Counter()).repair(annotation := Annotation(1, 1, bbox=[1, 2, 3, 4], area=area), IMAGE)
    assert annotation.area == 12 and counts == {'areas filled in': 1}


GOOD, OUTSIDE, LITTLE_OUTSIDE = [30, 20, 10, 10], [93, 20, 10, 10], [92, 20, 10, 10]
CORNERS, CORNERS_OUTSIDE = [5, 5, 20, 20], [60, 5, 101, 20]


@pytest.mark.parametrize(
    'boxes, message',
    [
        ([[1, 1, 1.01, 1.01]], 'fractions'),
        ([[1, 1, 1.01, 1.01], [1, 1, 1.5, 1]], None),
        ([[1, 1, 1, 1.5]], None),
        ([[1.5, 1, 1, 1]], None),
        ([[1, 1.5, 1, 1]], None),
        ([CORNERS_OUTSIDE] + [CORNERS] * 8, 'x1, y1, x2, y2'),
        ([CORNERS_OUTSIDE] + [CORNERS] * 9, None),
        ([CORNERS_OUTSIDE, GOOD], None),
        ([OUTSIDE] * 2, None),
        ([LITTLE_OUTSIDE] * 3, None),
        ([OUTSIDE] * 3 + [GOOD] * 8, '3 of 11 boxes .* is .93, 20, 10, 10. in an image of 100x50'),
        ([OUTSIDE] * 3 + [GOOD] * 9, None),
    ],
)
def test_only_many_odd_boxes_are_taken_for_another_format(boxes, message):
    repairs = BoxRepairs(Counter())
    assert all([repairs.repair(Annotation(1, 1, bbox=box), IMAGE) for box in boxes])
    with pytest.raises(ValueError, match=message) if message else nullcontext():
        repairs.refuse_other_formats(Path('a.json'))
