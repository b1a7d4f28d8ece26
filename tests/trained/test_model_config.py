"""A checkpoint carries its model."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from commands import augfpn, contents, detected, edit_json
from helpers import FASTER, close
from mmdet.apis import inference_detector, init_detector
from mmengine import DefaultScope

from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine import read_checkpoint
from mmdet_augfpn.trained import load_detector

pytestmark = pytest.mark.usefixtures('here')
ANCHORS = 'model.rpn_head.anchor_generator.scales'


@pytest.fixture
def weights(fpn_run):
    return fpn_run / 'run/epoch_1.pth'


@pytest.fixture
def image(shapes):
    return shapes / 'images/val_001.jpg'


def reference(fpn_run, image, **options):
    """MMDetection's own answer, under the config in the work dir."""
    model = init_detector(fpn_run / 'run/tiny.py', str(fpn_run / 'run/epoch_1.pth'), device='cpu', cfg_options=options)
    return inference_detector(model, str(image)).pred_instances


def assert_same(found, expected):
    close(torch.tensor([one['box'] for one in found]), expected.bboxes, 0.02)
    close(torch.tensor([one['score'] for one in found]), expected.scores, 1e-3)


@pytest.mark.parametrize('config', [[], ['yolo_crossgrid_mobilenetv2'], ['configs/faster_rcnn_fpn_r50.py'], [FASTER]])
def test_no_config_or_a_zoo_name_gives_the_checkpoints_model(config, fpn_run, weights, image):
    assert_same(detected(*config, weights, image, out='out'), reference(fpn_run, image))


def test_a_file_or_an_option_that_contradicts_it_is_refused_by_key(fpn_run, weights, image):
    for command in ['detect', weights, image], ['test', weights], ['explain', weights, image], ['export', weights]:
        with pytest.raises(SystemExit, match=rf'{ANCHORS} is \[8\], not \[3\]'):
            augfpn(command[0], fpn_run / 'tiny.py', *command[1:])
    for option in [
        'model.roi_head.bbox_head.num_classes=5',
        'model.data_preprocessor.std=[1,1,1]',
        'test_dataloader.dataset.metainfo.classes=(square,disc,triangle)',
    ]:
        with pytest.raises(SystemExit, match=option.partition('=')[0]):
            augfpn('detect', weights, image, '--cfg-options', option)
    assert not contents('.')


def test_a_size_applies_only_if_it_was_asked_for(fpn_run, weights, image):
    size, as_trained = 'test_dataloader.dataset.pipeline.1.scale', ['--cfg-options', f'{ANCHORS}=[3]']
    assert_same(detected(fpn_run / 'tiny.py', weights, image, *as_trained, out='a'), reference(fpn_run, image))

    larger = reference(fpn_run, image, **{size: (128, 128)})
    assert_same(detected(weights, image, '--cfg-options', f'{size}=(128,128)', out='b'), larger)
    Path('large.py').write_text(
        f'_base_ = {str(fpn_run / "tiny.py")!r}\n_base_.test_dataloader.dataset.pipeline[1].scale = (128, 128)'
    )
    assert_same(detected('large.py', weights, image, *as_trained, out='c'), larger)


def test_thresholds_apply(weights, image):
    everything = detected(weights, image, out='a')
    assert detected(weights, image, '--cfg-options', 'model.test_cfg.rcnn.max_per_img=2', out='b') == everything[:2]
    scores = [one['score'] for one in everything]
    threshold = (scores[0] + scores[-1]) / 2
    augfpn('detect', weights, image, '-o', 'c', '--min-score', threshold)
    kept = json.loads(Path('c/detections.json').read_text())[0]['detections']
    assert kept == [one for one in everything if one['score'] >= threshold] != everything


def test_test_needs_only_the_checkpoint_and_replaces_nothing(fpn_run, weights, image):
    before = contents(fpn_run)
    augfpn('test', weights, '--out', 'found.pkl')
    close(pickle.loads(Path('found.pkl').read_bytes())[0]['pred_instances']['bboxes'], reference(fpn_run, image).bboxes)
    written = contents('.')
    for flags in ['--out', 'found.pkl'], ['--show-dir', image.parent], ['--show-dir', '../..']:
        with pytest.raises(SystemExit, match='already'):
            augfpn('test', weights, *flags)
    augfpn('test', fpn_run / 'run/tiny.py', '--work-dir', 'work_dirs/test', weights)
    assert written.items() <= contents('.').items() and contents(fpn_run) == before


def test_a_test_set_with_other_classes_is_refused(fpn_run, weights, shapes):
    def number(coco):
        for id, annotation in enumerate(coco['annotations'], 1):
            annotation['id'] = id

    edit_json(shutil.copytree(shapes, Path('data')) / 'val.json', number)
    own_data = ['test_dataloader.dataset.data_root=data', 'test_dataloader.dataset.ann_file=val.json']
    with pytest.raises(SystemExit, match=r"metainfo.classes is \('person'"):
        options = [f'{ANCHORS}=[3]', *own_data, 'test_evaluator.ann_file=data/val.json']
        augfpn('test', fpn_run / 'tiny.py', weights, '--cfg-options', *options)


def test_load_detector_takes_a_path_and_changes_nothing_in_the_process(fpn_run, weights, image):
    expected = reference(fpn_run, image)
    with DefaultScope.overwrite_default_scope('mmengine'):
        random_state = torch.get_rng_state()
        models = load_detector(weights), load_detector('faster_rcnn_augfpn_r50', weights)
        assert DefaultScope.get_current_instance().scope_name == 'mmengine'
        assert torch.equal(torch.get_rng_state(), random_state)
        for model in models:
            assert model.dataset_meta['classes'] == ('disc', 'square', 'triangle')
            close(inference_detector(model.cpu(), str(image)).pred_instances.bboxes, expected.bboxes)


@pytest.mark.parametrize('config', [[], ['faster_rcnn_augfpn_r50']])
def test_export_carries_the_model_on(config, fpn_run, weights, image):
    augfpn('export', *config, weights, '-o', 'small.pth')
    assert torch.load('small.pth')['meta']['augfpn']['format'] == torch.load(weights)['meta']['augfpn']['format'] == 2
    assert_same(detected('small.pth', image, out='out'), reference(fpn_run, image))


def test_upgrade_under_a_zoo_name_keeps_the_checkpoints_model_and_size(fpn_run, weights, image):
    augfpn('upgrade', 'faster_rcnn_fpn_r50', weights, '--out', 'new')
    for config in [], ['new/augfpn.py']:
        assert_same(detected(*config, 'new/augfpn.pth', image, out='out'), reference(fpn_run, image))


def test_a_checkpoint_without_a_config_asks_for_one(fpn_run, weights, image):
    torch.save(torch.load(weights)['state_dict'], 'bare.pth')
    with pytest.raises(SystemExit, match='does not store its config'):
        augfpn('detect', 'bare.pth', image)
    assert_same(detected(fpn_run / 'run/tiny.py', 'bare.pth', image, out='out'), reference(fpn_run, image))


@pytest.mark.parametrize(
    'paths, message',
    [
        (['gone.pth', 'a.jpg'], 'no checkpoint gone.pth'),
        (['faster_rcnn', 'x.pth', 'a.jpg'], 'no config faster_rcnn'),
        (['faster_rcnn_fpn_r50'], 'Name a checkpoint'),
        (['.', 'a.jpg'], 'is a folder'),
    ],
)
def test_slips_in_the_paths_are_named(paths, message):
    with pytest.raises(SystemExit, match=message):
        augfpn('detect', *paths)


def test_bare_weights_are_not_given_cocos_names_nor_pretrained_ones(fpn_run, weights, image):
    torch.save(torch.load(weights)['state_dict'], 'bare.pth')
    pretrained = ['model.neck.init_cfg.type=Pretrained', 'model.neck.init_cfg.checkpoint=gone.pth']
    found = detected(fpn_run / 'tiny.py', 'bare.pth', image, '--cfg-options', *pretrained, out='out')
    assert {one['label'] for one in found} <= {'0', '1', '2'}
    model = load_detector(fpn_run / 'tiny.py', 'bare.pth', options=dict(one.split('=') for one in pretrained))
    assert model.neck.init_cfg is None


def test_an_upgrade_remembers_the_data_and_a_limit_that_was_asked_for_holds(fpn_run, weights):
    augfpn('upgrade', fpn_run / 'tiny.py', weights, '--out', 'new', '--cfg-options', f'{ANCHORS}=[3]')
    augfpn('test', 'new/augfpn.pth', '--out', 'own.pkl')
    assert len(pickle.loads(Path('own.pkl').read_bytes())) == 2

    shutil.copytree(read_checkpoint(weights).data_source['root'], 'crowded')
    edit_json('crowded/val.json', lambda coco: coco.update(annotations=coco['annotations'][:1] * 150))
    augfpn(
        'test', weights, '--data', 'crowded', '--out', 'few.pkl', '--cfg-options', 'model.test_cfg.rcnn.max_per_img=7'
    )
    assert len(pickle.loads(Path('few.pkl').read_bytes())[0]['pred_instances']['scores']) == 7


def test_a_files_class_count_follows_the_checkpoint(fpn_run, weights):
    file = load_config(fpn_run / 'tiny.py', {ANCHORS: [3], 'model.roi_head.bbox_head.num_classes': 80})
    assert load_detector(file, weights).roi_head.bbox_head.num_classes == 3
