from collections import Counter

import numpy as np
import pytest
from pycocotools import mask as rle
from scenes import scene, scored

from mmdet_augfpn.scoring import FastCocoMetric
from mmdet_augfpn.scoring.instances import Detections, Objects
from mmdet_augfpn.scoring.mistakes import NOTHING, find_mistakes


def counted(found, objects, min_score):
    """Hits, false alarms and misses, by a plain loop."""
    taken, false_alarms = set(), 0
    for row in np.flatnonzero(found.scores >= min_score):
        ious = rle.iou(found.boxes[[row]], objects.boxes, objects.is_crowd.tolist())[0]
        near = np.flatnonzero((objects.images == found.images[row]) & (objects.labels == found.labels[row]))
        near = [one for one in near if ious[one] >= 0.5 and one not in taken]
        if free := [(ious[one], one) for one in near if not objects.is_crowd[one]]:
            taken.add(max(free)[1])
        false_alarms += not near
    return len(taken), false_alarms, (~objects.is_crowd).sum() - len(taken)


@pytest.mark.parametrize('seed', range(3))
def test_no_threshold_has_a_better_f1(seed, here):
    evaluation = scored(FastCocoMetric, *scene(seed), here)[0].evaluations[0]
    found, objects, mistakes = evaluation.found, evaluation.objects, evaluation.mistakes

    def f1(hits, false_alarms, misses):
        return 2 * hits / (2 * hits + false_alarms + misses)

    hits, false_alarms, misses = counted(found, objects, mistakes.min_score)
    best = max(f1(*counted(found, objects, score)) for score in set(found.scores))
    assert f1(hits, false_alarms, misses) == pytest.approx(best) == mistakes.f1.max()
    assert (mistakes.is_hit.sum(), (~mistakes.is_hit).sum(), (~mistakes.is_found).sum()) == (hits, false_alarms, misses)
    place = round(1000 * mistakes.min_score)
    assert (mistakes.precision[place], mistakes.recall[place]) == (hits / (hits + false_alarms), hits / (hits + misses))
    for side, instances in enumerate((mistakes.objects, mistakes.found)):  # each is in the matrix once
        labels = [pair[side] for pair in mistakes.confusion.elements() if pair[side] != NOTHING]
        assert Counter(labels) == Counter(instances.labels.tolist())


def in_a_row(kind, places, labels, **more):
    boxes = np.array([[20.0 * place, 0, 10, 10] for place in places]).reshape(-1, 4)
    more = {name: np.array(values) for name, values in more.items()}
    return kind(np.zeros(len(boxes), int), np.array(labels, int), boxes, None, np.full(len(boxes), 100), **more)


def test_a_wrong_name_is_one_mistake_and_the_threshold_lies_in_the_middle_of_the_gap():
    objects = in_a_row(Objects, [0, 1, 2, 3, 4], [0, 1, 1, 2, 0], is_crowd=[False] * 4 + [True])
    found = in_a_row(Detections, [1, 9, 4, 0, 3, 8], [2, 1, 0, 0, 2, 0], scores=[0.95, 0.9, 0.9, 0.85, 0.8, 0.2])
    mistakes = find_mistakes(found, objects)
    assert mistakes.confusion == {(0, 0): 1, (2, 2): 1, (1, 2): 1, (1, NOTHING): 1, (NOTHING, 1): 1}
    assert mistakes.min_score == pytest.approx(0.5, abs=0.002) and np.isnan(mistakes.precision[-1])


def test_without_a_hit_there_is_no_threshold():
    objects = in_a_row(Objects, [0], [0], is_crowd=[False])
    mistakes = find_mistakes(in_a_row(Detections, [5], [0], scores=[0.1]), objects)
    assert mistakes.min_score is None and mistakes.confusion == {(0, NOTHING): 1, (NOTHING, 0): 1}


def test_a_score_that_equals_the_threshold_reaches_it():
    objects = in_a_row(Objects, [0], [0], is_crowd=[False])
    mistakes = find_mistakes(in_a_row(Detections, [0, 5], [0, 0], scores=[0.5, 0.4995]), objects)
    assert mistakes.min_score == 0.5 and mistakes.confusion == {(0, 0): 1}
