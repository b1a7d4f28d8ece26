"""The learning rate of every step, against a run that had its final length from the start."""

from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from commands import NO_VALIDATION, augfpn, checkpoints, rates, train
from helpers import tiny
from mmengine import Config
from mmengine.registry import PARAM_SCHEDULERS
from toy import toy

from mmdet_augfpn.config import load_config, write_override
from mmdet_augfpn.config.finding import ZOO
from mmdet_augfpn.engine import Checkpoint
from mmdet_augfpn.engine.resuming import keep_lr_scaling
from mmdet_augfpn.engine.schedule import FitWarmupHook, Length, stretched

pytestmark = pytest.mark.usefixtures('here')
WARM_UP = dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=2)


def run(schedule, folder, epochs, *flags, images=2):
    """The rates of a run under `schedule`, which takes a step for each image."""
    toy(epochs, param_scheduler=[WARM_UP, schedule], **{'train_dataloader.dataset.size': images}).dump('counting.py')
    keep_all = 'default_hooks.checkpoint.max_keep_ckpts=-1'
    augfpn('train', 'counting.py', '--work-dir', folder, *flags, '--cfg-options', keep_all, *NO_VALIDATION)
    return rates(f'{folder}/epoch_{epochs}.pth')


@pytest.mark.parametrize(
    'short, long',
    [
        (dict(type='CosineAnnealingLR', convert_to_iter_based=True), {}),
        (dict(type='CosineAnnealingLR', T_max=4, end=4, by_epoch=False), dict(T_max=8, end=8)),
        (dict(type='MultiStepLR', end=2, milestones=[1]), dict(end=4, milestones=[2])),
    ],
)
def test_more_epochs_give_the_rates_of_a_longer_run(short, long):
    run(short, 'resumed', 2)
    expected = run(short | long, 'straight', 4)
    assert run(short, 'resumed', 4, '--resume')[4:] == pytest.approx(expected[4:])

    for name in 'epoch_4.pth', 'last_checkpoint':  # a second interruption, with nothing changed
        Path('resumed', name).unlink()
    assert run(short, 'resumed', 4, '--resume')[4:] == pytest.approx(expected[4:])


def test_more_images_give_the_rates_of_a_run_on_all():
    cosine = dict(type='CosineAnnealingLR', convert_to_iter_based=True)
    run(cosine, 'resumed', 3, images=1)
    for name in 'epoch_2.pth', 'epoch_3.pth', 'last_checkpoint':
        Path('resumed', name).unlink()
    assert run(cosine, 'resumed', 3, '--resume')[1:] == pytest.approx(run(cosine, 'straight', 3)[2:])


def test_a_new_rate_applies_on_resuming(mine, shapes):
    for flags, epochs, rate in ([], 1, 0.01), (['--resume'], 2, 0.003):
        options = [*NO_VALIDATION, 'param_scheduler=None', f'optim_wrapper.optimizer.lr={rate}']
        train(mine, shapes, '--work-dir', 'run', *flags, epochs=epochs, options=options)
    assert rates('run/epoch_2.pth') == pytest.approx([0.01, 0.01, 0.003, 0.003])


def test_a_schedule_that_already_covers_the_run_is_not_stretched():
    schedule = [WARM_UP, dict(type='MultiStepLR', end=12, milestones=[8, 11])]
    assert stretched(schedule, Length(1, 10), Length(12, 120)) == schedule
    assert stretched(schedule, Length(1, 10), Length(24, 240)) == [
        WARM_UP,
        dict(schedule[1], end=24, milestones=[16, 22]),
    ]


@pytest.mark.parametrize(
    'name, flags, peak',
    [
        ('faster_rcnn_augfpn_r50', [], 0.02 * 2 / 16),
        ('fcos_augfpn_r50', ['train_dataloader.batch_size=4'], 0.01 / 4),
        ('faster_rcnn_augfpn_r50', ['optim_wrapper.optimizer.lr=0.001'], 0.001),
        ('faster_rcnn_augfpn_r50', ['optim_wrapper.optimizer.lr=0.001', 'auto_scale_lr.enable=True'], 0.001 / 8),
    ],
)
def test_the_zoo_scales_its_rate_to_the_batch_and_gets_there_on_small_data(name, flags, peak, shapes):
    write_override(Path('small.py'), name, tiny(name), [])
    augfpn('train', 'small.py', '--data', shapes, '--cfg-options', 'train_cfg.max_epochs=2', *NO_VALIDATION, *flags)
    first, *rest = rates('work_dirs/small/epoch_2.pth')
    assert first < peak / 2 and rest == pytest.approx([peak] * len(rest))


def test_every_zoo_config_follows_the_batch_once():
    for name in ZOO.glob('*.py'):
        cfg = load_config(name)
        assert cfg.default_hooks.warmup.type == 'FitWarmupHook'
        # YOLO's loss is multiplied by the batch size, and Muon's steps have a fixed length.
        if 'yolo' in name.stem or cfg.optim_wrapper.optimizer.type == 'MuonAdamW':
            assert cfg.auto_scale_lr is None
        else:
            assert cfg.auto_scale_lr.enable and cfg.auto_scale_lr.base_lr == cfg.optim_wrapper.optimizer.lr


@pytest.mark.parametrize(
    'began, now, scales',
    [
        (dict(enable=False), dict(enable=True, base_lr=0.02), False),  # before the zoo scaled
        (dict(enable=True, base_lr=None), dict(enable=False), True),  # by --auto-scale-lr
        (dict(enable=True, base_lr=0.02), dict(enable=False, base_lr=0.02), False),  # switched off by hand
    ],
)
def test_a_resumed_run_scales_an_unchanged_rate_as_it_began(began, now, scales):
    def config(scaling, rate):
        return Config(dict(model={}, auto_scale_lr=dict(scaling), optim_wrapper=dict(optimizer=dict(lr=rate))))

    checkpoint = Checkpoint('x.pth', dict(meta=dict(cfg=config(began, 0.02).pretty_text)))
    for cfg, expected in (config(now, 0.02), scales), (config(now, 0.001), now['enable']):
        keep_lr_scaling(cfg, checkpoint)
        assert cfg.auto_scale_lr.enable == expected


def test_the_flag_scales_any_rate(mine, shapes):
    train(mine, shapes, '--auto-scale-lr', options=[*NO_VALIDATION, 'param_scheduler=None'])
    assert rates('work_dirs/tiny/epoch_1.pth') == pytest.approx([0.02 / 8] * 2)
    with pytest.raises(SystemExit, match='base_batch_size'):
        train(mine, shapes, '--auto-scale-lr', options=['auto_scale_lr=None'])


@pytest.mark.parametrize(
    'ramp, steps',
    [
        (dict(type='LinearLR', start_factor=0.1, end=50), 10),
        (dict(type='ConstantLR', factor=0.1, end=50), 10),
        (dict(type='LinearLR', start_factor=0.1, end=5), 5),
        (dict(type='LinearLR', start_factor=0.1, begin=1, end=50), 50),
        (dict(type='LinearLR', start_factor=1, end_factor=0.1, end=50), 50),
    ],
)
def test_only_a_long_warm_up_is_shortened(ramp, steps):
    def history(settings, fitted):
        optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
        scheduler = PARAM_SCHEDULERS.build(dict(settings, by_epoch=False, optimizer=optimiser))
        if fitted:
            FitWarmupHook().before_train(Mock(max_iters=100, param_schedulers=[scheduler]))
        return [(optimiser.param_groups[0]['lr'], scheduler.step())[0] for _ in range(60)]

    assert history(ramp, fitted=True) == pytest.approx(history(dict(ramp, end=steps), fitted=False))


def test_a_run_by_iterations_saves_resumes_and_stretches(mine, shapes):
    Path('steps.py').write_text(
        f'_base_ = {mine!r}\n'
        "train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=4)\n"
        "train_dataloader = dict(sampler=dict(type='InfiniteSampler'), batch_sampler=None)\n"
        "param_scheduler = [dict(type='MultiStepLR', by_epoch=False, end=4, milestones=[3])]\n"
        'default_hooks = dict(checkpoint=dict(by_epoch=False, interval=2))\n'
        'log_processor = dict(by_epoch=False)'
    )
    for length in 4, 8:
        augfpn(
            'train',
            'steps.py',
            '--data',
            shapes,
            '--resume',
            '--cfg-options',
            f'train_cfg.max_iters={length}',
            *NO_VALIDATION,
        )
    assert checkpoints('work_dirs/steps') == [f'iter_{step}.pth' for step in (2, 4, 6, 8)]
    assert rates('work_dirs/steps/iter_8.pth') == pytest.approx([0.02] * 3 + [0.002] + [0.02] * 2 + [0.002] * 2)


def test_a_new_rate_applies_in_a_run_of_the_same_length(mine, shapes):
    train(mine, shapes, '--work-dir', 'run', epochs=2, options=[*NO_VALIDATION, 'param_scheduler.0.end=2'])
    options = [*NO_VALIDATION, 'param_scheduler.0.end=2', 'optim_wrapper.optimizer.lr=0.003']
    train(mine, shapes, '--work-dir', 'new', '--resume', 'run/epoch_1.pth', epochs=2, options=options)
    assert rates('new/epoch_2.pth')[1:] == pytest.approx([0.02, 0.003, 0.003])
