from unittest.mock import Mock, call

import mmengine.device.utils
import pytest
import torch
from commands import NO_VALIDATION, train
from mmengine import Config, MMLogger
from mmengine.hooks import Hook
from toy import toy

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine import device, devices, with_amp
from mmdet_augfpn.engine import train as train_config
from mmdet_augfpn.engine.devices import choose_device


def test_a_gpu_that_cannot_compute_is_passed_over_with_the_reason(monkeypatch):
    def no_kernels(*args, **kwargs):
        raise RuntimeError('CUDA error: no kernel image is available for execution on the device\nFor debugging...')

    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'cuda')
    monkeypatch.setattr(torch, 'ones', no_kernels)
    name, description = choose_device.__wrapped__()
    assert name == 'cpu' and description.endswith('no kernel image is available for execution on the device)')


def test_the_first_line_names_the_device(mine, shapes, capsys):
    train(mine, shapes, options=NO_VALIDATION)
    assert capsys.readouterr().out.startswith('Running on the GPU' if device() == 'cuda' else 'Running on the CPU (no')


@pytest.mark.parametrize('amp', [False, True])
def test_amp_runs_the_convolutions_in_half_precision(amp, mine, shapes):
    class Spy(Hook):
        def before_train(self, runner):
            runner.model.neck.fpn_convs[0].register_forward_hook(lambda layer, x, y: sizes.add(y.element_size()))

    sizes, cfg = set(), load_config(mine, dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator']))
    train_config(use_dataset(with_amp(cfg) if amp else cfg, shapes), hooks=[Spy()])
    assert sizes == {2 if amp else 4}


@pytest.mark.parametrize('gpus, index', [(1, 0), (2, 1), (8, 3)])
def test_each_rank_tries_its_own_gpu(gpus, index, monkeypatch):
    monkeypatch.setenv('LOCAL_RANK', '3')
    monkeypatch.setattr(torch, 'ones', ones := Mock())
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: gpus)
    monkeypatch.setattr(torch.cuda, 'get_device_name', 'card {}'.format)
    assert choose_device.__wrapped__() == ('cuda', f'the GPU card {index}')
    ones.assert_called_once_with(1, device=f'cuda:{index}')


@pytest.mark.parametrize('preferred, chosen', [('mps', 'cpu'), ('npu', 'npu')])
def test_other_accelerators(preferred, chosen, monkeypatch):
    monkeypatch.setattr('mmengine.device.utils.DEVICE', preferred)
    assert choose_device.__wrapped__().name == chosen


@pytest.mark.parametrize('name, settings', [('cpu', [(-1, -1), (-4, 0)]), ('cuda', [])])
def test_a_command_takes_the_device_and_on_the_cpu_keeps_freed_memory(name, settings, monkeypatch):
    monkeypatch.setattr(mmengine.device.utils, 'DEVICE', 'another')
    monkeypatch.setattr(devices, 'choose_device', lambda: devices.Device(name, 'this one'))
    monkeypatch.setattr('platform.libc_ver', lambda: ('glibc', '2.36'))
    monkeypatch.setattr('mmdet_augfpn.engine.cpu.ctypes', ctypes := Mock())
    assert devices.take_device() == 'Running on this one.' and mmengine.device.get_device() == name
    assert [one.args for one in ctypes.CDLL().mallopt.call_args_list] == settings


@pytest.mark.parametrize('name, launcher', [('cpu', 'pytorch'), ('cuda', 'pytorch'), ('cpu', 'slurm')])
def test_only_torchruns_ranks_on_the_cpu_join_without_mmengine(name, launcher, monkeypatch):
    monkeypatch.setenv('RANK', '0')
    monkeypatch.setattr(devices, 'device', lambda: name)
    monkeypatch.setattr(devices, 'init_dist', (joined := Mock()).by_mmengine)
    monkeypatch.setattr(torch.distributed, 'init_process_group', joined.by_torch)
    devices.join_ranks(Config(dict(launcher=launcher, env_cfg=dict(dist_cfg=dict(backend='mine')))))
    by_torch = (name, launcher) == ('cpu', 'pytorch')
    assert joined.mock_calls == [call.by_torch('gloo') if by_torch else call.by_mmengine(launcher, backend='mine')]


@pytest.mark.parametrize('is_native', [False, True])
def test_a_recipes_choice_of_precision_is_said_but_not_stored(is_native, here, monkeypatch, capsys):
    monkeypatch.setattr(devices, 'has_native_bfloat16', lambda: is_native)
    MMLogger.get_instance(f'precision {is_native}')  # the current one writes to an earlier test's stream
    runner = train_config(toy(epochs=1, amp_where_faster=True), 'run')
    assert ('Amp' in type(runner.optim_wrapper).__name__) == ('mixed precision' in capsys.readouterr().out)
    assert ('Amp' in type(runner.optim_wrapper).__name__) == (is_native or device() == 'cuda')
    assert 'Amp' not in (here / 'run/config.py').read_text()
