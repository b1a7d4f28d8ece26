"""What the flags make of a config, and what a command does without them. Nothing is trained."""

from pathlib import Path

import pytest
from mmengine import Config
from toy import toy

from mmdet_augfpn.cli import parse
from mmdet_augfpn.cli.sizing import keys_set, sized_on_data
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.walking import leaves


@pytest.mark.parametrize(
    'flags, changed',
    [
        ('', {}),
        ('--batch-size 8', {'train_dataloader.batch_size': 8, 'optim_wrapper.optimizer.lr': 4}),
        ('--batch-size 8 --cfg-options optim_wrapper.optimizer.lr=1', {'train_dataloader.batch_size': 8}),
        ('--imgsz 64', {'test_dataloader.dataset.pipeline.0.scale': [64, 64]}),
        ('--epochs 3', {'train_cfg.max_epochs': 3}),
        ('--no-amp', {'amp_where_faster': False}),
    ],
)
def test_a_flag_changes_its_own_settings(flags, changed):
    settings = dict(
        model={},
        amp_where_faster=True,
        default_hooks=dict(warmup=None),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=1)),
        train_cfg=dict(by_epoch=True, max_epochs=9),
        train_dataloader=dict(batch_size=2),
        test_dataloader=dict(dataset=dict(pipeline=[dict(type='Resize', scale=(99, 99))])),
    )
    args = parse(['train', *flags.split()])
    assert leaves(sized_on_data(Config(settings), args).to_dict()) == leaves(settings) | changed
    assert ('train_cfg.max_epochs' in keys_set(args)) == ('--epochs' in flags)


@pytest.mark.parametrize(
    'command, defaults',
    [
        ('compare a', dict(seeds=3, jobs=1, min_boxes=0, out=Path('work_dirs/compare'))),
        ('explain a', dict(pictures=8, min_score=0.5)),
        ('test a', dict(wait_time=2, local_rank=0, launcher='none')),
        ('detect a --min-score 1', dict(min_score=1)),
    ],
)
def test_the_defaults(command, defaults):
    assert vars(parse(command.split())).items() >= defaults.items()


@pytest.mark.parametrize('command', ['', 'swap a', 'upgrade a b', 'anchors a', 'train --epochs 1 --minutes 1'])
def test_a_missing_or_contrary_argument_gets_the_usage(command, capsys):
    with pytest.raises(SystemExit, match='2'):
        parse(command.split())
    assert capsys.readouterr().err.startswith('usage: augfpn')


def test_epochs_of_a_config_that_counts_steps():
    cfg = toy(train_cfg=dict(_delete_=True, by_epoch=False, max_iters=99))
    assert sized_on_data(cfg, parse(['train', '--epochs', '3'])).train_cfg.max_iters == 3 * 2


def test_epochs_do_not_scale_what_the_options_set():
    def sized(*options, epochs=24):
        args = parse(['train', '--epochs', str(epochs), '--cfg-options', *options])
        return sized_on_data(load_config(cfg, args.cfg_options), args)

    stages = [
        dict(type='MultiStepLR', end=12, milestones=[8, 11]),
        dict(type='CosineAnnealingLR', begin=6, end=12, T_max=6),
    ]
    cfg = Config(dict(model={}, train_cfg=dict(by_epoch=True, max_epochs=12), param_scheduler=stages))
    steps, cosine = sized('param_scheduler.0.milestones=[9,20]', 'param_scheduler.1.begin=16').param_scheduler
    assert (steps.milestones, steps.end, cosine.begin, cosine.end, cosine.T_max) == ([9, 20], 24, 16, 24, 8)
    assert sized('param_scheduler.1.begin=0').param_scheduler[1].T_max == 24
    assert sized('train_cfg.val_interval=3', epochs=6).train_cfg.val_interval == 3
    cfg.param_scheduler = [dict(type='CosineAnnealingLR', end=12, T_max=3)]
    assert sized('param_scheduler.0.end=24').param_scheduler[0].T_max == 6
    cfg.param_scheduler = stages[0]
    assert sized('param_scheduler.gamma=0.5').param_scheduler == [
        dict(stages[0], end=24, milestones=[16, 22], gamma=0.5)
    ]


def test_nor_does_the_batch_size():
    cfg = toy(train_cfg=dict(_delete_=True, by_epoch=False, max_iters=1600))
    args = parse(['train', '--batch-size', '8', '--cfg-options', 'train_cfg.val_interval=100'])
    loop = sized_on_data(load_config(cfg, args.cfg_options), args).train_cfg
    assert (loop.max_iters, loop.val_interval) == (200, 100)
    args = parse(['train', '--batch-size', '8', '--cfg-options', 'train_cfg.max_iters=1000'])
    assert sized_on_data(load_config(cfg, args.cfg_options), args).train_cfg.max_iters == 1000


def test_classes_add_up():
    assert parse(['train', '--classes', 'cat', 'cow', '--classes', 'dog']).classes == ['cat', 'cow', 'dog']
