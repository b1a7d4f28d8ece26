import errno
import shutil
from pathlib import Path

import pytest
import torch
from commands import checkpoints, contents
from helpers import FASTER, tiny
from mmengine.hooks import Hook

from mmdet_augfpn import swap_in_augfpn, use_dataset
from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine import checkpoint_hook, train
from mmdet_augfpn.engine.divergence import PATIENCE

pytestmark = pytest.mark.usefixtures('here')


@pytest.fixture(scope='module')
def scored(shapes):
    options = {'train_cfg.max_epochs': 3, 'default_hooks.checkpoint.max_keep_ckpts': 1}
    return use_dataset(load_config(swap_in_augfpn(tiny(FASTER)), options), shapes)


@pytest.fixture
def cfg(scored):
    return load_config(scored, dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator']))


def hook(**methods):
    return type('Planted', (Hook,), methods)()


def fails_while_writing(monkeypatch, words, error):
    def half(path, content, write=Path.write_bytes):
        if not wanted:
            return write(path, content)
        write(path, content[:1000])
        raise error

    def put(path, content, write=checkpoint_hook.write_whole):
        wanted[:] = [True] * all(word in Path(path).name for word in words)
        write(path, content)

    wanted = []
    monkeypatch.setattr(Path, 'write_bytes', half)
    monkeypatch.setattr(checkpoint_hook, 'write_whole', put)


def test_a_run_killed_while_it_saves_resumes(cfg, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fails_while_writing(patch, ['epoch_2'], KeyboardInterrupt)
        train(cfg, 'run')
    assert checkpoints('run') == ['epoch_1.pth']
    runner = train(cfg, 'run', resume=True)
    assert checkpoints('run') == ['epoch_3.pth'] and runner.iter == 6
    assert len(runner.message_hub.get_scalar('train/loss').data[0]) == 6


def scoring(**by_epoch):
    def after_val_epoch(self, runner, metrics):
        metrics.update({name: values[runner.epoch - 1] for name, values in by_epoch.items()})

    return hook(after_val_epoch=after_val_epoch)


def test_the_old_best_stays_until_the_new_one_is_whole(scored, monkeypatch):
    cfg = load_config(scored, {'default_hooks.checkpoint': dict(save_best='a', rule='greater')})
    fails_while_writing(monkeypatch, ['best', 'epoch_2'], OSError(errno.ENOSPC, 'No space left on device'))
    with pytest.raises(OSError, match='No space.*best_a_epoch_2.pth'):
        train(cfg, 'run', hooks=[scoring(a=[1, 2, 3])])
    assert checkpoints('run') == ['best_a_epoch_1.pth', 'epoch_2.pth']


def test_a_copy_replaces_its_own_best_and_not_the_originals(scored):
    cfg = load_config(scored, {'default_hooks.checkpoint': dict(save_best=['a', 'b'], rule='greater')})
    scores = dict(a=[1, 2], b=[2, 1])
    train(load_config(cfg, {'train_cfg.max_epochs': 1}), 'run', hooks=[scoring(**scores)])
    shutil.copytree('run', 'copy')
    before = contents('run')
    train(load_config(cfg, {'train_cfg.max_epochs': 2}), 'copy', resume=True, hooks=[scoring(**scores)])
    assert contents('run') == before
    assert checkpoints('copy') == ['best_a_epoch_2.pth', 'best_b_epoch_1.pth', 'epoch_2.pth']
    remembered = torch.load('copy/epoch_2.pth')['message_hub']['runtime_info']['best_ckpt_b']
    assert Path(remembered) == Path('copy/best_b_epoch_1.pth').absolute()


@pytest.mark.parametrize('when, message', [('before_train_iter', 'loss is not'), ('after_train_iter', 'weights')])
def test_nan_stops_training_and_keeps_the_last_good_checkpoint(cfg, when, message):
    def poison(self, runner, *args, **kwargs):
        if runner.iter == 3:
            runner.model.neck.lateral_convs[3].conv.bias.data.fill_(torch.nan)

    with pytest.raises(FloatingPointError, match=f'{message}.* iteration 4.*epoch_1.pth'):
        train(cfg, 'run', hooks=[hook(**{when: poison})])
    assert checkpoints('run') == ['epoch_1.pth']


def overflowing(steps):
    """As under a loss scaler, the loss of these steps is infinite, and only BatchNorm's statistics suffer."""

    def before_train(self, runner):
        runner.optim_wrapper.loss_scaler = type('Scaler', (), dict(is_enabled=lambda self: True))()

    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        if runner.iter + 1 in steps:
            outputs['loss'] = torch.tensor(torch.inf)
            runner.model.backbone.norm1.running_var.fill_(torch.nan)
        else:
            runner.model.backbone.norm1.running_var.add_(1)

    return hook(before_train=before_train, after_train_iter=after_train_iter)


def test_steps_that_the_scaler_skips_do_not_stop_training(cfg):
    runner = train(cfg, 'run', hooks=[overflowing({1, 2, 4})])
    assert runner.iter == 6 and (runner.model.backbone.norm1.running_var == 1 + 3).all()
    assert checkpoints('run') == ['epoch_3.pth']


@pytest.mark.parametrize('epochs, stops_at', [(3, 6), (9, 2 + PATIENCE)])
def test_a_loss_that_stays_infinite_under_a_scaler_stops_it(cfg, epochs, stops_at):
    cfg.train_cfg.max_epochs = epochs
    with pytest.raises(FloatingPointError, match='since iteration 3.*epoch_1.pth'):
        train(cfg, 'run', hooks=[overflowing(range(3, 99))])
    assert checkpoints('run') == [f'epoch_{epoch}.pth' for epoch in range(1, stops_at // 2)]


def test_deterministic_training_repeats_bit_for_bit(cfg):
    try:
        runs = [train(load_config(cfg, {'randomness.deterministic': True})).model for _ in range(2)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, runs[0].parameters(), runs[1].parameters()))


@pytest.mark.parametrize('elsewhere', [dict(out_dir='s3://bucket'), dict(backend_args=dict(backend='petrel'))])
def test_other_stores_are_left_to_the_stock_hook(elsewhere):
    with pytest.raises(ValueError, match='local folders'):
        checkpoint_hook.SafeCheckpointHook(**elsewhere)
