"""The clock here counts steps, so that nothing depends on the machine's speed."""

import math
from pathlib import Path

import pytest
from commands import NO_VALIDATION, augfpn, checkpoints, rates
from mmengine.dataset import DefaultSampler
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from toy import toy

from mmdet_augfpn import engine
from mmdet_augfpn.engine import time_limit
from mmdet_augfpn.engine.length import with_epochs
from mmdet_augfpn.engine.time_limit import minutes_of, with_minutes

RUN = Path('work_dirs/tiny')


class Clock:
    def __init__(self, monkeypatch, step, validation_step=0.0):
        self.now, self.stop_at = 0.0, math.inf
        monkeypatch.setattr(time_limit, 'monotonic', lambda: self.now)
        monkeypatch.setattr(BaseModel, 'train_step', self.taking(step, BaseModel.train_step))
        monkeypatch.setattr(BaseModel, 'val_step', self.taking(validation_step, BaseModel.val_step))

    def taking(self, seconds, method):
        def timed(*args, **kwargs):
            if self.now >= self.stop_at:
                raise KeyboardInterrupt
            self.now += seconds
            return method(*args, **kwargs)

        return timed


def train(config, data, *flags, options=()):
    augfpn('train', config, '--data', data, *flags, '--cfg-options', 'train_cfg.max_epochs=12', *options)


def test_the_whole_schedule_and_one_validation_fit_the_time(mine, shapes, monkeypatch):
    clock = Clock(monkeypatch, step=4, validation_step=3)  # 2 images to validate on, and 2 to guess its time from
    train(mine, shapes, '--minutes', 1)
    assert clock.now == 2 * 3 + 12 * 4 + 2 * 3
    # A step an epoch: the warm-up, and MMDetection's decay after 8 and 11 of 12 epochs.
    seen = rates(RUN / 'epoch_12.pth')
    assert seen[0] < 1e-4 and seen[2:] == pytest.approx([0.02] * 6 + [0.002] * 3 + [0.0002])
    assert (RUN / 'best.pth').exists()


def test_resumes_with_the_time_that_is_left(mine, shapes, monkeypatch):
    with open(mine, 'a') as config:
        config.write("param_scheduler = [dict(type='CosineAnnealingLR', convert_to_iter_based=True)]\n")
    clock = Clock(monkeypatch, step=10)
    clock.stop_at = 30
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        train(mine, shapes, '--minutes', 1, options=NO_VALIDATION)
    assert checkpoints(RUN)[-1] == 'epoch_6.pth'
    with pytest.raises(SystemExit, match='Add --minutes 1.$'):
        train(mine, shapes, '--resume', options=NO_VALIDATION)
    clock.stop_at = math.inf
    train(mine, shapes, '--minutes', 1, '--resume', options=NO_VALIDATION)
    assert clock.now == 60
    cosine = [0.01 * (1 + math.cos(math.pi * step / 6)) for step in range(6)]
    assert rates(RUN / 'epoch_12.pth') == pytest.approx(cosine)
    for _ in range(2):  # more minutes in all make it longer, once
        train(mine, shapes, '--minutes', 1.5, '--resume', options=NO_VALIDATION)
        assert clock.now == 90 and 'epoch_18.pth' in checkpoints(RUN)


def test_a_config_that_counts_steps_may_take_more_of_them(mine, shapes, monkeypatch):
    Clock(monkeypatch, step=10)
    Path('steps.py').write_text(
        f"_base_ = '{mine}'\n"
        "train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=2)\n"
        "param_scheduler = [dict(type='MultiStepLR', by_epoch=False, milestones=[1])]\n"
        "train_dataloader = dict(sampler=dict(type='InfiniteSampler'))\n"
        'default_hooks = dict(checkpoint=dict(by_epoch=False, interval=1000))\n'
        'optim_wrapper = dict(accumulative_counts=2)\n'
    )
    augfpn('train', 'steps.py', '--data', shapes, '--minutes', 1, '--cfg-options', *NO_VALIDATION)
    assert rates('work_dirs/steps/epoch_10.pth') == pytest.approx([0.02] * 3 + [0.002] * 3)


@pytest.mark.parametrize('minutes', [0, -1, 'nan', 'inf'])
def test_a_time_out_of_range_is_refused(mine, shapes, minutes):
    with pytest.raises(SystemExit, match='above 0'):
        train(mine, shapes, '--minutes', minutes)


class Diary(Hook):
    def __init__(self):
        self.validated, self.modes = [], set()

    def before_train_iter(self, runner, *args, **kwargs):
        self.modes.add(runner.model.training)

    def after_val_epoch(self, runner, metrics):
        self.validated.append(runner.epoch)


@pytest.mark.parametrize(
    'validation_seconds, loop, validated, steps',
    [
        (0, {}, [1, 2, 3, 4, 5, 6], 60),
        (0, dict(val_interval=2, val_begin=4), [4, 6], 60),
        (0, dict(val_interval=4), [4, 6], 60),
        (2, {}, [2, 4, 6], 53),  # guessing that takes 1 second
        (40, {}, [6], 10),  # only 30 seconds are kept free, and the guess takes 20
    ],
)
def test_validations_take_a_tenth_of_the_time_at_most(validation_seconds, loop, validated, steps, here, monkeypatch):
    Clock(monkeypatch, 1, validation_seconds / 8)
    cfg = toy(epochs=6, train_cfg=loop, **{'val_dataloader.dataset.size': 8})
    runner = engine.train(with_minutes(cfg, 1), 'run', hooks=[diary := Diary()])
    assert (diary.validated, runner.iter, diary.modes) == (validated, steps, {True})


@pytest.mark.parametrize('end, step', [(41, 3), (3, 1)])
def test_a_warm_up_is_over_after_its_steps_or_a_tenth_of_the_time(end, step, here, monkeypatch):
    Clock(monkeypatch, step)
    warmup = dict(type='LinearLR', start_factor=0.5, by_epoch=False, end=end)
    engine.train(with_minutes(toy(epochs=1, param_scheduler=[warmup]), 1), 'run')
    assert rates('run/epoch_1.pth')[:4] == pytest.approx([0.5, 0.75, 1, 1])


def test_each_pass_over_the_data_has_an_order_of_its_own(here, monkeypatch):
    Clock(monkeypatch, step=20)
    orders = []
    monkeypatch.setattr(DefaultSampler, 'set_epoch', lambda sampler, number: orders.append(number))
    cfg = with_minutes(toy(epochs=1, **{'default_hooks.sampler_seed': None}), 2)
    runner = engine.train(cfg, 'run')
    assert orders == [0, 1, 2] and runner.message_hub.get_info('progress') == 1
    cfg.train_dataloader.update(batch_size=3, drop_last=True)
    with pytest.raises(ValueError, match='does not fill one batch'):
        engine.train(cfg, 'other')


def test_a_run_takes_its_minutes_and_says_so(here, monkeypatch, capsys):
    clock = Clock(monkeypatch, step=10)
    toy().dump('counting.py')
    augfpn('train', 'counting.py', '--minutes', 2.5)
    assert clock.now == 150 and 'By the clock: 2.5 minutes, in 4 equal epochs.' in capsys.readouterr().out


def test_a_timed_config_takes_other_minutes_but_no_epochs():
    timed = with_minutes(plain := toy(train_cfg=dict(val_interval=3)), 0.5)
    assert with_minutes(timed, 2).train_cfg == dict(type='TimedTrainLoop', minutes=2, max_epochs=4, val_interval=3)
    assert (minutes_of(timed), minutes_of(plain), timed.custom_imports.imports) == (0.5, None, ['mmdet_augfpn'])
    with pytest.raises(ValueError, match='set with --minutes'):
        with_epochs(timed, 3)
