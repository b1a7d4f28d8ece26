"""What depends on how Python starts: MMDetection's own tools, several ranks, and an installed wheel."""

import json
import os
import shutil
import socket
import subprocess
import sys

import torch
from helpers import FASTER, ROOT, python, tiny

from mmdet_augfpn import swap_in_augfpn, use_dataset
from mmdet_augfpn.config import load_config, write_override
from mmdet_augfpn.config.finding import STOCK

STOCK_TOOLS = STOCK.parent / 'tools'
INFER = """
import sys
from mmdet.apis import DetInferencer, inference_detector, init_detector
config, weights, image = sys.argv[1:]
found = inference_detector(init_detector(config, weights, device='cpu'), image).pred_instances
again = DetInferencer(config, weights, device='cpu', show_progress=False)(image)['predictions'][0]
assert len(found) and found.scores.tolist() == again['scores']
"""
SAVE_EACH_RANK = """
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class SaveEachRank(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        objects = len(data_batch['data_samples'][0].gt_instances)
        torch.save((objects, runner.model.module.state_dict()), f'{runner.work_dir}/rank{runner.rank}.pt')
"""


def test_mmdetections_own_tools_with_three_type_changes(shapes, tmp_path):
    changes = {
        'model.neck.type': 'AugFPN',
        'model.roi_head.type': 'ConsistentSupervisionRoIHead',
        'model.roi_head.bbox_roi_extractor.type': 'SoftRoIExtractor',
        'train_dataloader.num_workers': 1,
        'env_cfg.mp_cfg.mp_start_method': 'spawn',
        'work_dir': str(tmp_path),
    }
    write_override(tmp_path / 'mine.py', FASTER, load_config(use_dataset(tiny(FASTER), shapes), changes), [])
    assert 'loss_aux_cls' in python(STOCK_TOOLS / 'train.py', tmp_path / 'mine.py').stdout
    assert 'coco/bbox_mAP' in python(STOCK_TOOLS / 'test.py', tmp_path / 'mine.py', tmp_path / 'epoch_1.pth').stdout
    python('-c', INFER, tmp_path / 'mine.py', tmp_path / 'epoch_1.pth', shapes / 'images' / 'val_001.jpg')


def test_two_ranks_one_without_objects_end_with_equal_weights(shapes, tmp_path):
    shutil.copytree(shapes, tmp_path / 'data')
    coco = json.loads((shapes / 'train.json').read_text())
    coco.update(images=coco['images'][:2], annotations=[a for a in coco['annotations'] if a['image_id'] == 1])
    (tmp_path / 'data' / 'train.json').write_text(json.dumps(coco))
    (tmp_path / 'save_each_rank.py').write_text(SAVE_EACH_RANK)
    loader = dict(batch_size=1, sampler=dict(shuffle=False), dataset=dict(filter_cfg=dict(filter_empty_gt=False)))
    options = dict(train_dataloader=loader, train_cfg=dict(max_epochs=3), custom_hooks=[dict(type='SaveEachRank')])
    cfg = load_config(swap_in_augfpn(tiny(FASTER)), options | {'custom_imports.imports': ['save_each_rank']})
    write_override(tmp_path / 'two.py', FASTER, cfg, [])
    with socket.create_server(('127.0.0.1', 0)) as free:
        env = os.environ | dict(PYTHON=sys.executable, PORT=str(free.getsockname()[1]), PYTHONPATH=str(tmp_path))
    command = [
        ROOT / 'tools/dist_train.sh',
        tmp_path / 'two.py',
        '2',
        '--data',
        tmp_path / 'data',
        '--work-dir',
        tmp_path,
    ]
    done = subprocess.run(command, env=env | dict(CUDA_VISIBLE_DEVICES=''), capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-4000:]
    (some, weights), (none, others) = (torch.load(tmp_path / f'rank{rank}.pt') for rank in range(2))
    assert some > 0 == none and all(torch.equal(weights[name], others[name]) for name in weights)


def test_a_wheel_has_the_zoo_and_the_pth_file(tmp_path):
    shutil.copytree(ROOT, tmp_path / 'source', ignore=shutil.ignore_patterns('.*', 'work_dirs', 'build', '*.egg-info'))
    python(
        '-m',
        'pip',
        'install',
        '--no-deps',
        '--no-index',
        '--no-build-isolation',
        '--target',
        tmp_path / 'site',
        tmp_path / 'source',
    )
    assert (tmp_path / 'site' / 'mmdet_augfpn.pth').read_text() == 'import mmdet_augfpn_boot\n'
    env = os.environ | dict(PYTHONPATH=str(tmp_path / 'site'))
    python('-m', 'mmdet_augfpn', 'swap', 'faster_rcnn_fpn_r50', '-o', 'new.py', cwd=tmp_path, env=env)
    assert "_base_ = 'site/mmdet_augfpn/zoo/faster_rcnn_fpn_r50.py'" in (tmp_path / 'new.py').read_text()
