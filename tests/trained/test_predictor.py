import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from commands import augfpn
from helpers import ROOT
from mmdet.apis import inference_detector
from mmengine.structures import InstanceData
from PIL import Image

from mmdet_augfpn.extras import require
from mmdet_augfpn.trained import load_predictor
from mmdet_augfpn.trained.inputs import as_loaded
from mmdet_augfpn.trained.predictor import Predictor

MODEL, PICTURE = ROOT / 'tests/format_1/exported.pth', ROOT / 'tests/format_1/picture.png'


@pytest.fixture(scope='module')
def predictor():
    return load_predictor(MODEL)


def test_every_form_of_a_picture_gives_what_mmdetection_finds(predictor):
    expected, upright = inference_detector(predictor.model, str(PICTURE)).pred_instances, Image.open(PICTURE)
    on_its_side = upright.transpose(Image.Transpose.ROTATE_90)
    on_its_side.getexif()[0x0112] = 6
    for picture in PICTURE, str(PICTURE), upright.convert('RGBA'), on_its_side, np.asarray(upright):
        found = predictor(picture, min_score=0)
        assert len(found) == 5 and found.masks is None and np.array_equal(found.labels, expected.labels)
        assert np.allclose(found.boxes, expected.bboxes) and np.allclose(found.scores, expected.scores)
        assert found.names == [('disc', 'square', 'triangle')[label] for label in expected.labels]
    assert predictor(PICTURE, min_score=1).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    'picture, words',
    [
        (np.zeros((8, 8, 3)), 'not float64'),
        (np.zeros((3, 8, 8), np.uint8), r'not uint8 \(3, 8, 8\)'),
        (np.zeros((0, 8, 3), np.uint8), 'Expected'),
        (Image.new('I;16', (8, 8)), 'more than 8 bits'),
        ('gone.jpg', 'gone.jpg: it cannot be opened'),
        (None, 'not a NoneType'),
    ],
)
def test_refuses_what_is_no_picture(picture, words, predictor):
    with pytest.raises((ValueError, TypeError), match=words):
        predictor(picture)


def test_pixels_become_what_the_loader_would_give():
    pixels, step = cv2.imread(str(PICTURE)), dict(type='LoadImageFromFile', color_type='grayscale', to_float32=True)
    grey = as_loaded(pixels, step)['img']
    assert grey.dtype == np.float32 and np.abs(grey - cv2.imread(str(PICTURE), cv2.IMREAD_GRAYSCALE)).max() <= 1
    for other in dict(color_type='unchanged'), dict(type='LoadDepth'):
        with pytest.raises(ValueError, match='image files only'):
            as_loaded(pixels, step | other)


def test_the_default_threshold_is_the_checkpoints(predictor, here):
    content, scores = torch.load(MODEL), predictor(PICTURE, 0).scores
    content['meta']['augfpn'] = dict(format=2, min_score=float(scores[1]))
    torch.save(content, 'best.pth')
    augfpn('detect', 'best.pth', PICTURE, '-o', 'out')
    assert len(json.loads(Path('out/detections.json').read_text())[0]['detections']) == 2
    assert len(load_predictor('best.pth')(PICTURE)) == 2 and predictor.min_score == 0.3
    with pytest.raises(SystemExit, match='2'):
        augfpn('detect', 'best.pth', PICTURE, '--min-score', 50)


def test_mixed_precision_keeps_boxes_in_float32(here):
    """With many proposals, since this model's are so nearly tied that rounding picks other ones among the first few."""
    options = {'model.test_cfg.rpn.nms_pre': 300, 'model.test_cfg.rpn.max_per_img': 300}
    large = cv2.resize(cv2.imread(str(PICTURE)), (1333, 1333))
    cv2.imwrite('large.png', large)
    settings = [f'{key}={value}' for key, value in options.items()]
    augfpn('detect', MODEL, 'large.png', '--amp', '-o', 'out', '--min-score', 0, '--cfg-options', *settings)
    found = json.loads(Path('out/detections.json').read_text())[0]['detections']
    exact = load_predictor(MODEL, options=options)('large.png', 0)
    assert 1e-4 < max(abs(one['score'] - score) for one, score in zip(found, exact.scores)) < 0.02
    boxes = torch.tensor([one['box'] for one in found])
    assert (boxes - boxes.bfloat16()).abs().max() > 0.1


def test_a_missing_library_gets_its_command():
    assert require('json', 'any') is json
    with pytest.raises(ValueError, match=r'pip install "mmdet-augfpn\[onnx\]"'):
        require('not_installed', 'onnx')


class Knowing(Predictor):
    """Its head has an output more than there are classes."""

    read = prepare = dict

    def run(self, prepared):
        rows = torch.arange(5)
        masks = (rows[:, None, None] == rows).expand(5, 2, 5)
        scores, labels = torch.tensor([0.5, 0.25, 0.75, 0.5, 1]), torch.tensor([0, 0, 1, 1, 2])
        return InstanceData(bboxes=rows[:, None].expand(5, 4), scores=scores, labels=labels, masks=masks)


def test_objects_come_best_first_from_the_threshold_up_with_their_masks():
    found = Knowing('ab', 0.5, dict(type='LoadImageFromFile'))(np.zeros((2, 5, 3), np.uint8))
    assert found.boxes[:, 0].tolist() == found.masks[:, 0].argmax(1).tolist() == [2, 0, 3]
    assert (found.scores.tolist(), found.names) == ([0.75, 0.5, 0.5], ['b', 'a', 'b'])


def test_min_score_leaves_out_the_weaker_detections(predictor, here):
    scores = predictor(PICTURE, 0).scores.tolist()
    augfpn('detect', MODEL, PICTURE, '-o', 'out', '--min-score', scores[2])
    found = json.loads(Path('out/detections.json').read_text())[0]['detections']
    assert [one['score'] for one in found] == [round(score, 4) for score in scores[:3]]
