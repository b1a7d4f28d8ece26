"""Two ranks, on the CPU."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from commands import augfpn, checkpoints, edit_json
from helpers import ROOT, close, shrink_auxiliary_head, tiny

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.finding import ZOO
from mmdet_augfpn.config.walking import innermost_dataset, sections
from mmdet_augfpn.engine import read_checkpoint

pytestmark = pytest.mark.usefixtures('here')
NAMES = sorted(path.stem for path in ZOO.glob('*.py'))


def launch(*command):
    with socket.create_server(('127.0.0.1', 0)) as free:
        port = str(free.getsockname()[1])
    env = os.environ | dict(
        PYTHONPATH=os.pathsep.join(map(str, (ROOT, ROOT / 'tests'))),
        CUDA_VISIBLE_DEVICES='',
    )
    command = [str(part).replace('PORT', port) for part in command]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def shrunk(name):
    """The zoo config with narrow layers and small pictures. What is frozen stays frozen."""
    cfg = load_config(name)
    if cfg.model.backbone.type == 'TimmBackbone':
        cfg.model.backbone.update(init_cfg=None, model_name='test_convnext')
        cfg.model.neck.in_channels = [24, 32, 48, 64]
    elif 'MobileNet' in cfg.model.backbone.type:
        cfg.model.backbone.update(init_cfg=None, widen_factor=0.25)
        quarter = {24: 8, 32: 8, 96: 24, 1280: 1280}
        cfg.model.neck.in_channels = [quarter[channels] for channels in cfg.model.neck.in_channels]
    else:
        cfg = tiny(name)
        if 'ResNeXt' in cfg.model.backbone.type:
            cfg.model.backbone.update(depth=50, base_channels=2, groups=2, base_width=1)
    shrink_auxiliary_head(cfg)
    if 'fcos' in name:
        cfg.model.bbox_head.norm_cfg = dict(type='GN', num_groups=2)
    for path, section in sections(cfg.model):
        wide = [key for key, value in section.items() if key.endswith('channels') and value in (64, 256, 1024)]
        section.update(dict.fromkeys(wide, 16))
        if path.endswith('sampler') and 'num' in section:
            section['num'] = 4
    steps = [dict(type='LoadAnnotations', with_mask='mask' in name), dict(type='Resize', scale=(64, 64))]
    pipeline = [dict(type='LoadImageFromFile'), *steps, dict(type='PackDetInputs')]
    dataset = dict(innermost_dataset(cfg.train_dataloader), pipeline=pipeline)
    cfg.train_dataloader.dataset = dataset
    options = {
        'train_dataloader': dict(batch_size=1, num_workers=0, persistent_workers=False),
        'train_cfg.max_epochs': 2,
        'log_level': 'ERROR',
        'default_hooks.checkpoint': dict(interval=2, save_optimizer=False),
        'custom_hooks': [dict(type='RecordWeights')],
    }
    return load_config(cfg, options | dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator']))


def test_every_zoo_config_trains_and_the_ranks_agree_also_on_stopping_and_on_a_test(shapes, fpn_run):
    def one_with_objects(coco):
        coco.update(images=coco['images'][:2], annotations=[a for a in coco['annotations'] if a['image_id'] == 1])

    edit_json(shutil.copytree(shapes, Path('data')) / 'train.json', one_with_objects)
    Path('small').mkdir()
    for name in NAMES:
        shrunk(name).dump(f'small/{name}.py')
    frozen_late = {'model.backbone.type': 'MobileNetV2', 'find_unused_parameters': False}
    load_config(shrunk('faster_rcnn_fpn_mobilenetv2_quick'), frozen_late).dump('small/stock.py')
    torchrun = [sys.executable, '-m', 'torch.distributed.run', '--nproc_per_node=2', '--master_port=PORT']
    weights = fpn_run / 'run/epoch_1.pth'
    said = launch(*torchrun, Path(__file__).with_name('two_ranks.py'), weights, *NAMES, 'stock')

    first, second = (json.loads(Path(f'rank{rank}.json').read_text()) for rank in range(2))
    assert first == second and 'holds a run already' in first['taken'] and 'at iteration 1' in first['nan']
    assert all(first[name][0] == 2 and checkpoints(f'work_dirs/{name}') == ['epoch_2.pth'] for name in NAMES)
    assert read_checkpoint('counting/best.pth').weights['weight'] == 2 and said.count('Epoch 3/3  loss') == 1
    assert said.count('Running on') == len(NAMES) + 6 and 'mmengine' not in said

    augfpn('test', weights, '--out', 'one.pkl')
    one, two = (pickle.loads(Path(name).read_bytes()) for name in ('one.pkl', 'two.pkl'))
    close(*([found['pred_instances']['scores'] for found in results] for results in (two, one)), 1e-3)


@pytest.mark.parametrize('tool, paths', [('train', ['my config.py']), ('test', ['a.pth']), ('test', ['a.py', 'a.pth'])])
def test_the_scripts_pass_their_arguments_on(tool, paths):
    command = [ROOT / f'tools/dist_{tool}.sh', *paths, '3', '--amp']
    said = subprocess.run(command, env=os.environ | dict(PYTHON='echo'), capture_output=True, text=True).stdout
    assert said.startswith('-m torch.distributed.run ')
    assert said.endswith(f'--nproc_per_node=3 {ROOT}/tools/{tool}.py --launcher pytorch {" ".join(paths)} --amp\n')
