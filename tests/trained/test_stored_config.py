"""A checkpoint is data: opening one runs nothing, and imports nothing that it names."""

import sys
from pathlib import Path

import pytest
import torch
from commands import NO_VALIDATION, augfpn, detected, train
from mmdet.registry import MODELS
from mmengine import Config

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.finding import STOCK, ZOO
from mmdet_augfpn.config.meaning import contradictions
from mmdet_augfpn.engine import Checkpoint
from mmdet_augfpn.trained import config_for
from mmdet_augfpn.trained.stored_config import stored_config

TOUCH = "open('ran', 'w').close()"
MY_NECK = """
from mmdet.models import FPN
from mmdet.registry import MODELS

@MODELS.register_module('MyNeck')
class MyNeck(FPN):
    pass
"""


@pytest.fixture(autouse=True)
def planted(here):
    """A module that leaves a file when it is imported."""
    Path('planted').mkdir()
    for name in 'planted/__init__.py', 'planted/registry.py', 'planted_config.py':
        Path(name).write_text(TOUCH)
    yield
    assert not Path('ran').exists() and 'planted' not in sys.modules


@pytest.fixture
def image(shapes):
    return shapes / 'images/val_001.jpg'


def edited(fpn_run, options=None, text='', **meta):
    checkpoint = torch.load(fpn_run / 'run/epoch_1.pth')
    checkpoint['meta'].update(meta, cfg=load_config(fpn_run / 'run/tiny.py', options).pretty_text + text)
    torch.save(checkpoint, 'edited.pth')
    return 'edited.pth'


@pytest.mark.parametrize(
    'key, value',
    [
        ('model.neck.type', 'planted'),
        ('model.neck.type', 'planted.FPN'),
        ('model.neck._scope_', 'planted'),
        ('model.neck.norm_cfg', dict(type='planted')),
        ('model.neck.padding_mode', 'planted'),
        ('model.teacher_config', 'planted_config.py'),
        ('model.test_cfg.rcnn.nms.type', TOUCH),
        ('model.test_cfg.rcnn.nms.type', 'FPN'),
        ('test_dataloader.dataset.pipeline.1', dict(type='RandomResize', scale=(9, 9), resize_type='planted')),
        ('model.neck.warp_mode', TOUCH.encode()),
        ('model.neck.part', dict(type='AppearanceFreeLink', checkpoint='other')),
        ('model.neck.weights', 'planted_config.py'),
        ('test_dataloader.dataset.pipeline.1', dict(type='MultiBranch', a_nms=dict(type='planted.Step'))),
        ('default_scope', 'planted'),
    ],
)
def test_a_name_that_is_not_registered_asks_for_the_config(key, value, fpn_run, image):
    with pytest.raises(SystemExit, match=f'{key.removesuffix("._scope_")}.*pass the config'):
        augfpn('detect', edited(fpn_run, {key: value}), image)


def test_code_in_the_model_is_refused_and_elsewhere_passed_over(fpn_run, image):
    with pytest.raises(SystemExit, match='model.type is code'):
        augfpn('detect', edited(fpn_run, text=f'model = dict(type={TOUCH})'), image)
    assert detected(edited(fpn_run, text=f'import planted\n{TOUCH}\nwork_dir = {TOUCH}'), image, out='out')


def test_what_only_training_needs_is_never_needed(fpn_run, shapes, image):
    own = dict(type='planted')
    options = {
        'custom_imports.imports': ['planted'],
        'custom_hooks': [own],
        'default_hooks.logger': own,
        'visualizer': own,
        'train_dataloader.dataset.pipeline': [own],
        'model.train_cfg.rpn.assigner': own,
        'model.backbone.init_cfg': dict(_delete_=True, type='Pretrained', checkpoint='ran'),
        'test_evaluator.outfile_prefix': 'ran',
        'work_dir': 'ran',
    }
    weights = edited(fpn_run, options)
    assert detected(weights, image, out='a') == detected(fpn_run / 'run/epoch_1.pth', image, out='b')
    augfpn('test', weights), augfpn('export', weights)
    assert not list(Path().glob('ran*'))


@pytest.mark.parametrize('key, value', [('type', 'planted'), ('hierarchy_file', 'pickled.np')])
def test_its_own_data_set_is_needed_only_to_score_on_that(key, value, fpn_run, shapes):
    weights = edited(fpn_run, {f'test_dataloader.dataset.{key}': value})
    with pytest.raises(SystemExit, match=f'test_dataloader.dataset.{key}.*pass the config'):
        augfpn('test', weights)
    augfpn('test', weights, '--data', shapes, '--out', 'found.pkl')
    assert Path('found.pkl').exists()


def test_resuming_runs_no_stored_text(fpn_run, shapes):
    weights = edited(fpn_run, config=TOUCH)
    train(fpn_run / 'run/tiny.py', shapes, '--work-dir', 'run', '--resume', weights, epochs=2, options=NO_VALIDATION)
    assert Path('run/epoch_2.pth').exists()


@pytest.mark.parametrize('call', [(exec, (TOUCH,)), (getattr, (torch.Size, '__subclasses__'))])
def test_a_pickle_that_would_run_code_is_refused_by_every_command(call, fpn_run, shapes, image):
    weights = edited(fpn_run, note=type('Sly', (), dict(__reduce__=lambda self: call))())
    start = ['train', fpn_run / 'run/tiny.py', '--work-dir', 'run']
    for command in (
        ['detect', weights, image],
        [*start, '--resume', weights],
        [*start, '--cfg-options', f'load_from={weights}'],
    ):
        with pytest.raises(SystemExit, match='not a checkpoint that can be loaded safely'):
            augfpn(*command)


def test_a_later_format_asks_for_an_update(fpn_run, image):
    with pytest.raises(SystemExit, match='format 3.*Update'):
        augfpn('detect', edited(fpn_run, augfpn=dict(format=3)), image)


def test_the_users_own_module_comes_with_the_config(mine, shapes, image, monkeypatch):
    Path('my_neck.py').write_text(MY_NECK)
    Path('own.py').write_text(
        f"_base_ = {mine!r}\ncustom_imports = dict(imports=['my_neck'])\nmodel = dict(neck=dict(type='MyNeck'))"
    )
    train('own.py', shapes, '--work-dir', 'run', options=NO_VALIDATION)
    del MODELS.module_dict['MyNeck'], sys.modules['my_neck']
    with monkeypatch.context() as patch:  # as if it had been registered over a stock class
        patch.setitem(MODELS.module_dict, 'MyNeck', MODELS.get('FPN'))
        with pytest.raises(SystemExit, match='MyNeck.*pass the config'):
            augfpn('detect', 'run/epoch_1.pth', image)
        with pytest.raises(SystemExit, match='your own MyNeck, which this config does not import'):
            augfpn('detect', mine, 'run/epoch_1.pth', image, '--cfg-options', 'model.neck.type=MyNeck')
    assert detected('own.py', 'run/epoch_1.pth', image, out='out')


FAMILIES = ['ddq', 'fpg', 'dcn', 'fcos', 'gn+ws', 'htc', 'point_rend', 'swin', 'yolox', 'dino', 'rtmdet', 'ssd']


@pytest.mark.parametrize(
    'path', [*(min((STOCK / one).glob('*.py')) for one in FAMILIES), *ZOO.glob('*quick.py')], ids=lambda path: path.stem
)
def test_an_ordinary_config_passes_with_its_meaning(path):
    cfg = Config.fromfile(path)
    checkpoint = Checkpoint('x.pth', dict(meta=dict(cfg=load_config(cfg).pretty_text)))
    assert contradictions(stored_config(checkpoint, needs_data=True), cfg.to_dict()) == []


def test_a_ready_made_config_serves_where_the_stored_one_may_not():
    name = 'mmdet::ld/ld_r18-gflv1-r101_fpn_1x_coco.py'
    checkpoint = Checkpoint('x.pth', dict(meta=dict(cfg=load_config(name).pretty_text)))
    with pytest.raises(ValueError, match='teacher_config'):
        config_for(checkpoint)
    assert config_for(checkpoint, name).model.teacher_config
    with pytest.raises(ValueError, match='does not fit'):
        config_for(checkpoint, 'faster_rcnn_fpn_r50')


def test_a_dotted_name_becomes_its_class_so_that_nothing_is_imported_for_it():
    checkpoint = Checkpoint(
        'x.pth', dict(meta=dict(cfg="model = dict(type='mmdet.planted.RPN', neck=dict(type='FPN'))"))
    )
    assert dict(stored_config(checkpoint).model) == dict(type=MODELS.get('RPN'), neck=dict(type='FPN'))


def test_an_upgrade_does_not_replace_the_users_own_fpn(fpn_run, monkeypatch):
    monkeypatch.setitem(MODELS.module_dict, 'FPN', type('Mine', (MODELS.get('FPN'),), {}))
    with pytest.raises(SystemExit, match='FPN is a class of your own'):
        augfpn('upgrade', fpn_run / 'run/tiny.py', fpn_run / 'run/epoch_1.pth', '--out', 'new')
