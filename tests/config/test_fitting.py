"""The small-data recipes take their settings from the data, and leave the user's alone."""

import json
import shutil
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from commands import augfpn, checkpoints, detected, edit_json

from mmdet_augfpn import use_dataset
from mmdet_augfpn.cli import train as train_command
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.fitting import fit_recipe, hold_settings, keys_of, with_fit_of
from mmdet_augfpn.config.input_size import with_image_size
from mmdet_augfpn.config.recipe_rules import Facts, crop_size, epochs
from mmdet_augfpn.config.walking import value_at
from mmdet_augfpn.engine import devices, read_checkpoint

QUICK, R50 = 'faster_rcnn_augfpn_mobilenetv2_quick', 'faster_rcnn_fpn_r50_quick'
recipe = cache(load_config)
KEYS = keys_of(recipe(QUICK))


def fitted(folder, cfg, side, box, objects=4, images=100, classes=1):
    """The value at every key of each setting, for images of `side` pixels that all have the same boxes."""
    records = [dict(id=index, width=side, height=side // 2) for index in range(images)]
    boxes = [dict(image_id=n // objects, category_id=n % classes, bbox=[0, 0, *box]) for n in range(images * objects)]
    crowd = [dict(image_id=0, category_id=99, bbox=[0, 0, side, 1], iscrowd=1)] * len(boxes)
    (folder / 'train.json').write_text(json.dumps(dict(images=records, annotations=boxes + crowd)))
    fit_recipe(cfg := load_config(cfg), str(folder / 'train.json'))
    return {name: [value_at(cfg, key) for key in keys] for name, keys in keys_of(cfg).items()}


@pytest.mark.parametrize(
    'side, box, size, scale',
    [
        (1000, (80, 80), 480, 4),  # the objects get their 38 pixels
        (320, (6, 6), 480, 2),  # but no image is enlarged by more than half
        (1000, (25, 25), 640, 4),
        (2000, (15, 15), 1600, 3),  # beyond the recipe's range, for 12 pixels
        (4000, (16, 16), 2048, 2),
        (640, (300, 300), 320, 4),
    ],
)
def test_the_input_and_the_anchors_suit_the_objects(tmp_path, side, box, size, scale):
    found = fitted(tmp_path, recipe(QUICK), side, box)
    assert found['input_size'] == [(size, size)] * 3 and found['anchor_scales'] == [[scale]] * 2


def test_objects_that_no_input_size_shows_are_refused_unless_one_is_chosen(tmp_path):
    with pytest.raises(ValueError, match='median one has 2.0.*--imgsz 12288'):
        fitted(tmp_path, recipe(QUICK), 4096, (4, 4))
    assert fitted(tmp_path, hold_settings(recipe(QUICK), ['input_size']), 4096, (4, 4))['input_size'][0] == (352, 352)


@pytest.mark.parametrize('name, least', [(QUICK, 256), ('yolo_crossgrid_mobilenetv2_quick', 256), (R50, 512)])
def test_the_crop_holds_the_large_objects(name, least, tmp_path):
    assert fitted(tmp_path, recipe(name), 640, (40, 40))['crop_size'] == [(least, least)]
    enlarged = hold_settings(with_image_size(recipe(name), 1280), ['input_size'])
    assert fitted(tmp_path, enlarged, 640, (280, 100))['crop_size'] == [(576, 576)]
    assert fitted(tmp_path, enlarged, 640, (640, 100))['crop_size'] == [(recipe(name).fit_to_data.input_range[1],) * 2]


@pytest.mark.parametrize('large, side', [(5, 448), (4, 256)])
def test_and_a_rare_large_class_among_small_ones(large, side):
    sizes, labels = np.array([[0.05, 0.05]] * 100 + [[0.3, 0.66]] * large), np.array([0] * 100 + [1] * large)
    facts = Facts(Mock(sizes=sizes, labels=labels), recipe(QUICK).fit_to_data, dict(input_size=(640, 640)))
    assert crop_size(facts) == (side, side)


def test_a_setting_that_the_config_lacks_is_not_held(tmp_path):
    cfg = hold_settings(load_config(recipe(QUICK), {KEYS['anchor_ratios'][1]: None}), ['anchor_ratios'])
    assert fitted(tmp_path, cfg, 640, (20, 60))['anchor_ratios'] == [[0.5, 1, 2], None]


def test_a_trained_models_input_size_is_found_in_another_pipeline():
    trained, cfg = with_image_size(recipe(QUICK), 640).to_dict(), load_config(recipe(QUICK))
    cfg.train_dataloader.dataset.pipeline.insert(2, dict(type='PhotoMetricDistortion'))
    cfg = with_fit_of(cfg, trained)
    assert [value_at(cfg, key) for key in keys_of(cfg)['input_size']] == [(640, 640)] * 3


def test_a_mistyped_held_key_is_refused(tmp_path):
    with pytest.raises(ValueError, match='names train_cfg.max_epoch,'):
        fitted(tmp_path, load_config(recipe(QUICK), {'fit_to_data.held': ['train_cfg.max_epoch']}), 640, (40, 40))


def test_shapes_crowds_and_the_number_of_images(tmp_path):
    few = fitted(tmp_path, recipe(QUICK), 640, (20, 60), images=25)
    many = fitted(tmp_path, recipe(QUICK), 640, (20, 60), objects=60, images=400, classes=4)
    assert few['anchor_ratios'] == [[2.0, 3.0, 4.5]] * 2 and few['size_rule'] == [44]
    assert (few['proposals'], few['candidates'], few['sampled_rois']) == ([100] * 2, [200] * 2, [64])
    assert (many['proposals'], many['candidates'], many['sampled_rois']) == ([300] * 2, [600] * 2, [192])
    assert (few['class_loss_weight'], many['class_loss_weight']) == ([1], [2])
    assert few['epochs'][0] == 4 * many['epochs'][0] and few['epochs'][0] / few['val_interval'][0] == 4


def test_what_the_user_sets_wins_and_the_rest_follows_it(tmp_path):
    sizes = dict.fromkeys(KEYS['input_size'][:1], (1600, 1600))
    cfg = load_config(recipe(QUICK), {**sizes, 'model.test_cfg.rpn.max_per_img': 7})
    found = fitted(tmp_path, hold_settings(cfg, [], ['train_cfg.max_epochs']), 640, (300, 300))
    assert found['input_size'] == [(1600, 1600)] * 3 and found['proposals'] == [100, 7]
    assert found['anchor_scales'] == [[8]] * 2 and found['size_rule'] == [56]  # for objects of 750 pixels
    assert found['epochs'] == [recipe(QUICK).train_cfg.max_epochs]


def test_the_input_size_is_fitted_in_all_pipelines_or_in_none(tmp_path):
    cfg = load_config(recipe(QUICK))
    cfg.val_dataloader.dataset.pipeline.insert(1, dict(type='Mine'))
    assert fitted(tmp_path, cfg, 1000, (80, 80))['input_size'] == [(480, 480)] * 3
    cfg.train_dataloader.dataset.pipeline[2] = dict(type='RandomChoiceResize', scales=[(64, 64), (96, 96)])
    assert 'input_size' not in fitted(tmp_path, cfg, 1000, (80, 80))


def test_a_trained_model_and_a_plain_config_are_not_fitted(shapes):
    assert use_dataset(recipe(QUICK), shapes, keep_model=True).model.rpn_head == recipe(QUICK).model.rpn_head
    assert use_dataset('faster_rcnn_fpn_mobilenetv2', shapes).train_cfg.max_epochs == 12


def test_train_needs_only_a_folder_and_a_run_keeps_its_fit(here, shapes, capsys, monkeypatch):
    Path('mine.py').write_text(f"_base_ = '{recipe(QUICK).filename}'\nmodel = dict(backbone=dict(init_cfg=None))\n")
    monkeypatch.setitem(train_command.RECIPES, 'cpu', 'mine.py')
    monkeypatch.setattr(devices, 'has_native_bfloat16', lambda: False)
    data = shutil.copytree(shapes, here / 'data')
    augfpn('train', '--data', data, '--imgsz', 64, '--epochs', 1)
    assert 'The config is mine.py' in (said := capsys.readouterr().out) and 'epochs: 1 (as set)' in said
    ratios = read_checkpoint('work_dirs/mine/best.pth').config['model']['rpn_head']['anchor_generator']['ratios']
    assert ratios != recipe(QUICK).model.rpn_head.anchor_generator.ratios and f'anchor ratios: {ratios}' in said

    def flatten(content):
        for annotation in content['annotations']:
            annotation['bbox'][3] /= 3

    edit_json(data / 'train.json', flatten)
    augfpn('train', '--epochs', 2, '--resume', '--work-dir', 'work_dirs/mine')
    assert f'the run keeps:\n  anchor ratios: {ratios}' in capsys.readouterr().out
    assert checkpoints('work_dirs/mine') == ['epoch_1.pth', 'epoch_2.pth']
    stored = read_checkpoint('work_dirs/mine/epoch_2.pth').config
    assert value_at(stored, KEYS['anchor_ratios'][1]) == ratios and value_at(stored, KEYS['input_size'][2]) == (64, 64)
    augfpn(
        'train', '--data', data, '--epochs', 1, '--work-dir', 'on', '--cfg-options', 'load_from=work_dirs/mine/best.pth'
    )
    stored = read_checkpoint('on/best.pth').config
    assert value_at(stored, KEYS['anchor_ratios'][0]) == ratios and value_at(stored, KEYS['input_size'][2]) == (64, 64)
    picture = next((data / 'images').iterdir())
    alone = detected('work_dirs/mine/epoch_2.pth', picture, out='alone')
    assert detected('mine.py', 'work_dirs/mine/epoch_2.pth', picture, out='with_config') == alone
    with pytest.raises(SystemExit, match='--data DIR'):
        augfpn('train')
    with pytest.raises(SystemExit, match='put --data before it'):
        augfpn('train', data)


@pytest.mark.parametrize(
    'device, is_native, options, wrapper',
    [
        ('cpu', True, {}, 'CpuAmpOptimWrapper'),
        ('cpu', False, {}, 'OptimWrapper'),
        ('cuda', False, {}, 'AmpOptimWrapper'),
        ('cpu', True, {'amp_where_faster': False}, 'OptimWrapper'),
        ('cpu', True, {'optim_wrapper.type': 'Mine'}, 'Mine'),
    ],
)
def test_mixed_precision_where_it_is_faster(monkeypatch, device, is_native, options, wrapper):
    monkeypatch.setattr(devices, 'device', lambda: device)
    monkeypatch.setattr(devices, 'has_native_bfloat16', lambda: is_native)
    assert devices.with_amp_where_faster(load_config(recipe(QUICK), options)).optim_wrapper.type == wrapper


def test_float32_is_asked_of_any_config():
    on_a_gpu = dict(type='AmpOptimWrapper', loss_scale='dynamic')
    for cfg in recipe(QUICK), devices.with_amp(recipe(QUICK)), load_config(recipe(QUICK), dict(optim_wrapper=on_a_gpu)):
        plain = devices.without_amp(cfg)
        assert plain.optim_wrapper == recipe(QUICK).optim_wrapper and not plain.amp_where_faster


@pytest.mark.parametrize('images, expected', [(1, 100), (100, 27), (900, 9), (10**6, 1)])
def test_epochs_fall_with_the_root_of_the_images(images, expected):
    assert epochs(Mock(recipe=Mock(epochs_for_100_images=27), data=Mock(objects=range(images)))) == expected
