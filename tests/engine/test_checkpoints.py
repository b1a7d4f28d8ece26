from pathlib import Path

import pytest
import torch
from helpers import FASTER, tiny
from mmengine.hooks import Hook

from mmdet_augfpn import swap_in_augfpn, use_dataset
from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine import build_runner, resuming


@pytest.fixture
def cfg(shapes, tmp_path):
    options = {'work_dir': str(tmp_path), 'train_cfg.max_epochs': 3, 'default_hooks.checkpoint.max_keep_ckpts': 1}
    options |= dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator'])
    return use_dataset(load_config(swap_in_augfpn(tiny(FASTER)), options), shapes)


def saved(cfg):
    return sorted(path.name for path in Path(cfg.work_dir).glob('*.pth'))


def test_a_run_killed_while_it_saves_resumes(cfg, monkeypatch):
    def half(path, content, write=Path.write_bytes):
        if 'epoch_2' not in path.name:
            return write(path, content)
        write(path, content[:1000])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, 'write_bytes', half)
        build_runner(cfg, 'train').train()
    assert saved(cfg) == ['epoch_1.pth']
    runner = build_runner(resuming(cfg), 'train')
    runner.train()
    assert saved(cfg) == ['epoch_3.pth'] and runner.iter == 6
    assert len(runner.message_hub.get_scalar('train/loss').data[0]) == 6


@pytest.mark.parametrize('when, message', [('before_train_iter', 'loss is nan'), ('after_train_iter', 'weights')])
def test_nan_stops_training_and_keeps_the_last_good_checkpoint(cfg, when, message):
    def poison(self, runner, *args, **kwargs):
        if runner.iter == 3:
            runner.model.neck.lateral_convs[3].conv.bias.data.fill_(torch.nan)

    runner = build_runner(cfg, 'train')
    runner.register_hook(type('Poison', (Hook,), {when: poison})())
    with pytest.raises(FloatingPointError, match=f'{message}.* iteration 4.*epoch_1.pth'):
        runner.train()
    assert saved(cfg) == ['epoch_1.pth']


def test_deterministic_training_repeats_bit_for_bit(cfg):
    try:
        runs = [build_runner(load_config(cfg, {'randomness.deterministic': True}), 'train').train() for _ in range(2)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, runs[0].parameters(), runs[1].parameters()))


@pytest.mark.skipif(torch.__version__ < '2.6', reason='older torch does not load safely by default')
def test_safe_loading_still_refuses_other_attributes(tmp_path):
    class Sly:
        def __reduce__(self):
            return getattr, (torch.Size, '__subclasses__')

    torch.save(Sly(), tmp_path / 'sly.pth')
    with pytest.raises(ValueError, match='__subclasses__'):
        torch.load(tmp_path / 'sly.pth')


def test_resuming_before_the_first_checkpoint_keeps_load_from(cfg):
    started = resuming(load_config(cfg, dict(load_from='start.pth')))
    assert (started.resume, started.load_from) == (False, 'start.pth')
