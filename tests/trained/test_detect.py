import json
import pickle
import shutil
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from commands import NO_VALIDATION, augfpn, contents, detected, edit_json, train
from PIL import Image

from mmdet_augfpn.pictures.pixels import viewable
from mmdet_augfpn.trained import detections_file
from mmdet_augfpn.trained.detect import detect_in_files

pytestmark = pytest.mark.usefixtures('here')


def records(folder):
    return {Path(record['file']).name: record for record in json.loads(Path(folder, 'detections.json').read_text())}


def test_no_odd_file_stops_the_rest(fpn_run, shapes):
    Path('in').mkdir()
    fine = {'z.jpg': (64, 64), 'y.jfif': (64, 64), 'dot.png': (1, 1), 'é' * 125 + '.png': (50, 50)}
    for name, size in (fine | {'thin.png': (4, 4000)}).items():
        Image.new('RGB', size, 'red').save(f'in/{name}')
    Path('in/empty.jpg').touch()
    with pytest.raises(SystemExit, match='of 6 files failed.*empty.jpg'):
        augfpn('detect', fpn_run / 'run/epoch_1.pth', 'in', '-o', 'out', '--min-score', 0)
    found = records('out')
    assert len(found) == 6 and 'error' in found['empty.jpg']
    assert all((found[name]['width'], found[name]['height']) == size for name, size in fine.items())
    assert len(list(Path('out').glob('*.jpg'))) == sum('detections' in record for record in found.values())
    assert detected(fpn_run / 'run/epoch_1.pth', 'in/z.jpg', out='alone') == found['z.jpg']['detections']


def test_an_interruption_leaves_the_earlier_results_whole(fpn_run, shapes, monkeypatch):
    def interrupted(*args):
        if drawn:
            raise KeyboardInterrupt
        drawn.append(draw(*args))

    command = ['detect', fpn_run / 'run/epoch_1.pth', shapes / 'images', '-o', 'out']
    augfpn(*command, '--min-score', 0)
    before, drawn, draw = contents('out'), [], detections_file.draw_detections
    monkeypatch.setattr(detections_file, 'draw_detections', interrupted)
    with pytest.raises(SystemExit, match='130'):
        augfpn(*command, '--min-score', 0.99)
    assert before.items() <= contents('out').items() and len(records('out/unfinished')) == 2


@pytest.mark.parametrize(
    'convert, reading, model',
    [
        (
            lambda image: image.astype(np.uint16) * 250,
            dict(color_type='unchanged', to_float32=True),
            'std=[9e3,9e3,9e3]',
        ),
        (lambda image: image[..., 0], dict(color_type='grayscale'), 'mean=[100] std=[60] bgr_to_rgb=False'),
    ],
    ids=['16-bit', 'greyscale'],
)
def test_reads_an_image_as_test_does(convert, reading, model, mine, shapes):
    def as_png(coco):
        for image in coco['images']:
            pixels = cv2.imread(f'data/images/{image["file_name"]}')
            image['file_name'] += '.png'
            cv2.imwrite(f'data/images/{image["file_name"]}', convert(pixels))

    shutil.copytree(shapes, 'data')
    edit_json('data/train.json', as_png), edit_json('data/val.json', as_png)
    options = [f'model.data_preprocessor.{setting}' for setting in model.split()]
    options += [
        f'{split}_dataloader.dataset.pipeline.0.{k}={v}' for split in ('train', 'test') for k, v in reading.items()
    ]
    options += ['model.backbone.in_channels=1'] * (reading['color_type'] == 'grayscale')
    train(mine, 'data', '--augfpn', '--work-dir', 'run', options=[*options, *NO_VALIDATION])
    augfpn('test', 'run/epoch_1.pth', '--out', 'found.pkl')
    tested = pickle.loads(Path('found.pkl').read_bytes())[0]['pred_instances']
    found = detected('run/epoch_1.pth', 'data/images/val_001.jpg.png', out='out')
    assert [one['score'] for one in found] == pytest.approx(tested['scores'].tolist(), abs=1e-4)
    assert np.allclose([one['box'] for one in found], tested['bboxes'], atol=0.01)
    augfpn('explain', 'run/epoch_1.pth', 'data/images/val_001.jpg.png', '-o', 'out', '--min-score', 0)
    assert Path('out/val_001.jpg.png.levels.png').exists()


@pytest.mark.parametrize(
    'image, expected',
    [
        (np.uint8([[0, 9]]), [[0] * 3, [9] * 3]),
        (np.float32([[[2, 3, 4, 255]]]), [[2, 3, 4]]),
        (np.uint16([[1000, 4000]]), [[0] * 3, [255] * 3]),
        (np.float32([[0, 0.5]]), [[0] * 3, [255] * 3]),
    ],
)
def test_any_image_can_be_drawn_on(image, expected):
    assert viewable(image).dtype == np.uint8 and viewable(image).tolist() == [expected]


def test_a_picture_that_cannot_be_saved_costs_no_detections(fpn_run, shapes, monkeypatch):
    monkeypatch.setattr(detections_file, 'draw_detections', Mock(side_effect=OSError('too wide')))
    with pytest.raises(SystemExit, match='6 of 6.*not drawn .OSError: too wide'):
        augfpn('detect', fpn_run / 'run/epoch_1.pth', shapes / 'images', '-o', 'out', '--min-score', 0)
    assert all(record['detections'] for record in records('out').values())


def test_a_picture_on_which_the_model_fails_is_named_and_the_next_is_tried():
    predictor = Mock(read=lambda path: dict(img=None), run=Mock(side_effect=MemoryError('too\nlarge')))
    failed = list(detect_in_files(predictor, [Path('a.jpg'), Path('b.jpg')], 0))
    assert failed == [(Path(name), 'MemoryError: too large') for name in ('a.jpg', 'b.jpg')]
