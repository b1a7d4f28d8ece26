"""What a step asks of a GPU. Only the pretend device counts, so `test_pretend.py` runs this file."""

import sys

import pytest
import torch
from devices.families import tiny_family
from helpers import batch, build, total

pretend = sys.modules.get('devices.pretend')
pytestmark = pytest.mark.skipif(not pretend or not torch.cuda.is_available(), reason='needs the pretend device')


@pytest.mark.parametrize(
    'family, waits',
    [('cascade', 1), ('cross_grid_rpn', 1), ('small_data', 1), ('retinanet', 2), ('cross_grid_yolo', 0)],
)
def test_a_step_waits_only_for_nms_and_launches_no_more_for_more_images(family, waits):
    model, counts = build(tiny_family(family)).cuda(), []
    for objects in (2, 1), (2, 1), (1, 5, 3):  # the first step uploads the constants
        images, samples = batch(objects, crowds=1, height=32, width=32)
        pretend.counts.clear()
        data = model.data_preprocessor(dict(inputs=list(images), data_samples=samples), True)
        total(model(**data, mode='loss'))
        counts.append(pretend.counts.copy())
    assert counts[1]['waits'] == counts[2]['waits'] == waits
    assert counts[2]['launches'] - counts[1]['launches'] < 10  # constants for the new batch size
