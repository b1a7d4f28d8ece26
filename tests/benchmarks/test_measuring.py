"""The method: who runs when, on what, and what the figures mean. No test here judges a speed."""

import json
import os
import runpy
import sys

import numpy as np
import pytest
import torch
from helpers import FASTER, ROOT, close, tiny
from torch.nn.modules.module import register_module_forward_hook

from benchmarks import pooling, steps, timing, workload
from benchmarks.contenders import STOCK, contenders
from benchmarks.scenes import write_scenes
from mmdet_augfpn import swap_in_augfpn, use_dataset
from mmdet_augfpn.config import load_config


def test_contenders_take_turns_and_the_warm_up_does_not_count(monkeypatch):
    clock, order = [0.0], []
    seconds = dict(stock=iter([90, 4, 6, 50]), ours=iter([90, 2, 3, 1]))

    def action(name):
        order.append(name)
        clock[0] += next(seconds[name])

    monkeypatch.setattr(timing.time, 'perf_counter', lambda: clock[0])
    times = timing.medians({name: lambda name=name: action(name) for name in seconds}, repeats=3)
    assert order == ['stock', 'ours'] * 4
    assert timing.against_first(times, 'stock') == ['6,000', '1.00x']
    assert timing.against_first(times, 'ours') == ['2,000', '3.00x']


def test_both_sides_pool_the_same():
    case = pooling.Case(rois=20, channels=4, height=64, width=96, bins=7, ratio=2)
    maps, rois = pooling.inputs(case)
    close(pooling.ours(case, rois, maps, triton=False)[0], torch.stack(pooling.stock(case, rois, maps), dim=1))


def test_the_baseline_is_mmdetections_own_model(shapes):
    configs = contenders('r50', shapes, triton=True)
    expected = use_dataset(load_config(FASTER), shapes).model
    expected.backbone.init_cfg = configs['AugFPN'].model.backbone.init_cfg
    assert next(iter(configs)) == STOCK and configs[STOCK].model == expected
    assert configs['AugFPN, Triton'].model == configs['AugFPN'].model


def test_a_switch_is_on_only_while_its_contender_runs(monkeypatch):
    monkeypatch.setenv('AUGFPN_CUDA_GRAPHS', '1')
    seen = []
    for name in 'AugFPN, Triton and graphs', 'AugFPN, Triton', 'AugFPN':
        steps._as_named(name, lambda batch: seen.append(os.environ.get('AUGFPN_CUDA_GRAPHS') == '1'))({})
    assert seen == [True, False, False]


def test_scenes_have_cocos_objects_in_images_of_several_shapes(tmp_path):
    write_scenes(tmp_path, train=100, val=1)
    content = json.loads((tmp_path / 'train.json').read_text())
    shapes = {image['id']: (image['width'], image['height']) for image in content['images']}
    sizes = [found['area'] ** 0.5 / min(shapes[found['image_id']]) for found in content['annotations']]
    assert len(set(shapes.values())) >= 4 and len(content['categories']) == 80
    assert len(sizes) / len(shapes) == pytest.approx(7.3, rel=0.2)
    assert np.quantile(sizes, [0.1, 0.5, 0.9]) == pytest.approx([0.032, 0.132, 0.576], rel=0.25)  # of val2017


@pytest.fixture
def configs(shapes):
    stock = use_dataset(tiny(FASTER), shapes)
    return {STOCK: stock, 'AugFPN': swap_in_augfpn(stock)}


def test_every_contender_keeps_the_fitted_weights_while_it_is_timed(configs):
    weights, name = workload.fit_weights(configs[STOCK], steps=2), 'rpn_head.rpn_cls.weight'
    assert not torch.equal(weights[name], workload.build_detector(configs[STOCK], None).state_dict()[name].cpu())
    for cfg in configs.values():
        step = workload.training_step(cfg, weights)
        step(workload.batches(cfg, 'train', size=2, count=1)[0])
        close(step.func.__self__.state_dict()[name].cpu(), weights[name], 0)


@pytest.mark.parametrize('measure, rows_in_float32', [(steps.training, 1), (steps.inference, 2)])
def test_under_amp_a_table_has_both_baselines(measure, rows_in_float32, configs, monkeypatch):
    def take_turns(contenders, data):
        for name, step in contenders.items():
            with register_module_forward_hook(lambda layer, _, output: seen.add(getattr(output, 'dtype', None))):
                seen.clear()
                step(data[0])
            assert bool(seen & {torch.float16, torch.bfloat16}) == name.endswith('AMP')
        return {name: 120 / (1 + row) for row, name in enumerate(contenders)}

    seen = set()
    monkeypatch.setattr(steps, '_warm_up', lambda step, data: None)
    monkeypatch.setattr(steps, '_take_turns', take_turns)
    header, _, *rows = (line.strip('| ').split(' | ') for line in measure(configs, None, 1, 1, amp=True).splitlines())
    assert header[1:4] == ['ms', 'Speed', 'Against stock AMP'] and len(rows) == rows_in_float32 + 2
    assert rows[0][:3] == [STOCK, '120', '1.00x'] and rows[-2][0].startswith(STOCK) and rows[-2][3] == '1.00x'
    assert rows[-1][0].startswith('AugFPN') and rows[-1][2] == f'{len(rows)}.00x'


@pytest.mark.parametrize('is_native', [True, False])
def test_the_report_says_when_bfloat16_is_emulated(is_native, monkeypatch, tmp_path):
    monkeypatch.setattr('mmdet_augfpn.engine.device', lambda: 'cpu')
    monkeypatch.setattr('mmdet_augfpn.engine.cpu.has_native_bfloat16', lambda: is_native)
    monkeypatch.setattr(sys, 'path', list(sys.path))
    monkeypatch.setattr(sys, 'argv', ['', '--amp', '--only=pooling', '--miniature', '--repeats=1', '--default-malloc'])
    tool = runpy.run_path(str(ROOT / 'tools/benchmark.py'))
    assert ('emulation' in ''.join(tool['report'](tool['parse_args'](), tmp_path))) != is_native
