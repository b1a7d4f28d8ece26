"""The clock here counts steps, so that nothing depends on the machine's speed."""

import math
from pathlib import Path

import pytest
from commands import NO_VALIDATION, augfpn, checkpoints, rates
from mmdet.models import BaseDetector

from mmdet_augfpn.engine import time_limit

RUN = Path('work_dirs/tiny')


class Clock:
    def __init__(self, monkeypatch, step, validation_step=0.0):
        self.now, self.stop_at = 0.0, math.inf
        monkeypatch.setattr(time_limit, 'monotonic', lambda: self.now)
        monkeypatch.setattr(BaseDetector, 'train_step', self.taking(step, BaseDetector.train_step))
        monkeypatch.setattr(BaseDetector, 'val_step', self.taking(validation_step, BaseDetector.val_step))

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
    with pytest.raises(SystemExit, match='Add --minutes 1,'):
        train(mine, shapes, '--resume', options=NO_VALIDATION)
    clock.stop_at = math.inf
    train(mine, shapes, '--minutes', 1, '--resume', options=NO_VALIDATION)
    assert clock.now == 60
    cosine = [0.01 * (1 + math.cos(math.pi * step / 6)) for step in range(6)]
    assert rates(RUN / 'epoch_12.pth') == pytest.approx(cosine)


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
