import json
import shlex
import shutil
from math import nan
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from commands import augfpn, checkpoints
from mmengine.hooks import Hook
from toy import toy

from mmdet_augfpn.engine import read_checkpoint, train
from mmdet_augfpn.engine.ending import ending
from mmdet_augfpn.scoring import Scores

pytestmark = pytest.mark.usefixtures('here')
UNVALIDATED = dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator'])
AVERAGED = dict(custom_hooks=[dict(type='EMAHook', momentum=0.5)])
BY_STEP = {
    'train_cfg': dict(_delete_=True, type='IterBasedTrainLoop', max_iters=8, val_interval=3),
    'train_dataloader.sampler': dict(type='InfiniteSampler'),
    'default_hooks.checkpoint': dict(by_epoch=False, interval=4),
}


def kept(path='run/best.pth'):
    return read_checkpoint(path).weights['weight'].item()


def curve():
    return [position for position, _ in json.loads(Path('run/augfpn_run.json').read_text())['validations']]


def average_after(steps):
    return steps - 1 + 0.5 ** (steps - 1)


@pytest.mark.parametrize(
    'options, weight, words',
    [
        ({}, 4, 'the weights of epoch 2, the best by toy/mAP'),
        (dict(peak=5), 6, 'epoch 3'),  # as good as epoch 2
        (BY_STEP, 3, 'the weights of step 3'),
        (AVERAGED | dict(peak=5), average_after(6), 'epoch 3'),
        ({'default_hooks.checkpoint': dict(save_best='toy/weight', rule='less')}, 2, 'the best by toy/weight'),
        ({'default_hooks.checkpoint': dict(save_best='auto', rule='greater')}, 4, 'the best by toy/mAP'),
        ({'val_evaluator.name': 'miss_rate'}, 8, 'the last weights, of epoch 4 (no metric says'),
        (UNVALIDATED | AVERAGED, average_after(8), 'the last weights, of epoch 4 (they were not validated)'),
        ({'train_cfg.val_begin': 9}, 8, 'not validated'),
    ],
)
def test_which_weights_are_kept(options, weight, words):
    runner = train(toy(**options), 'run')
    assert kept() == weight and read_checkpoint('run/best.pth').min_score is None
    assert words in ending(runner) and words in Path('run/report.html').read_text()


@pytest.mark.parametrize('peak, weight', [(2, 2), (7.5, 8)])
def test_a_resumed_run_has_to_beat_the_best_on_the_data_of_today(peak, weight):
    train(toy(epochs=2, peak=2), 'first')
    shutil.move('first', 'run')
    runner = train(toy(peak=peak, **{'val_evaluator.peak': peak + 0.25}), 'run', resume=True)
    assert (kept(), runner.model.weight.item(), curve()) == (weight, 8, [1, 2, 3, 4])
    assert read_checkpoint('run/best.pth').stamp['best']['score'] == 99.75 and 'mAP 99.75' in ending(runner)
    assert [path.name for path in Path('run').glob('best*')] == ['best.pth']


def test_a_run_killed_while_it_saves_its_last_best_keeps_the_old_and_makes_up_for_it(monkeypatch):
    def write(path, content, whole=Path.write_bytes):
        if path.suffix == '.pth' and checkpoints('run') == ['epoch_2.pth']:
            whole(path, content[:100])
            raise KeyboardInterrupt
        return whole(path, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, 'write_bytes', write)
        train(toy(epochs=2), 'run')
    assert (kept(), curve()) == (2, [1])
    train(toy(epochs=2), 'run', resume=True)
    assert (kept(), curve()) == (4, [1, 2])


def test_validations_after_the_checkpoint_are_not_counted_twice():
    class Killed(Hook):
        def before_train_iter(self, runner, *args, **kwargs):
            if runner.iter == 7:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(toy(**BY_STEP), 'run', hooks=[Killed()])
    train(toy(**BY_STEP), 'run', resume=True)
    assert (kept(), curve()) == (3, [3, 6, 8])


def test_files_of_the_users_keep_their_names():
    Path('run').mkdir()
    torch.save(dict(weight=torch.tensor(-1.0)), 'run/best.pth')
    Path('run/report.html').write_text('mine')
    for epochs in (1, 2):
        said = ending(train(toy(epochs=epochs), 'run', resume=True))
    assert (kept(), kept('run/best_2.pth'), Path('run/report.html').read_text()) == (-1, 4, 'mine')
    assert 'best_2.pth has' in said and 'report_2.html' in said and not Path('run/report_3.html').exists()


def test_a_run_that_starts_again_leaves_the_weights_of_the_first_attempt():
    for epochs in (2, 1):
        train(toy(epochs=epochs, **{'default_hooks.checkpoint': None}), 'run', resume=True)
    assert (kept(), kept('run/best_2.pth'), curve()) == (4, 2, [1])


def test_the_next_command_is_quoted_and_brings_the_users_own_modules():
    folder = "-it's $(a) run"
    words = shlex.split(ending(train(toy(epochs=1), folder)).splitlines()[-1])
    assert words == ['augfpn', 'detect', f'./{folder}/config.py', f'./{folder}/best.pth', 'YOUR_IMAGES']


def test_the_threshold_goes_through_export_and_upgrade_and_the_next_command_runs(mine, shapes, monkeypatch, capsys):
    monkeypatch.setattr(Scores, 'min_score', 0.125)
    augfpn('train', mine, '--data', shapes, '--work-dir', 'a run')
    said = capsys.readouterr().out
    assert all(word in said for word in ('Data with 3 classes', 'Epoch 1/1', '(best)', 'triangle'))
    assert len(said.splitlines()) < 25 and 'mmengine' not in said and 'Warning' not in said
    augfpn(*shlex.split(said.splitlines()[-1])[1:])
    augfpn('export', 'a run/best.pth', '-o', 'small.pth')
    augfpn('upgrade', mine, 'a run/best.pth', '-o', 'up')
    assert {read_checkpoint(name).min_score for name in ('a run/best.pth', 'small.pth', 'up/augfpn.pth')} == {0.125}
    assert read_checkpoint('a run/epoch_1.pth').min_score is None
    assert 'data:image/jpeg' in Path('a run/report.html').read_text()


@pytest.mark.parametrize('scores, weight', [([nan, 1, nan, 0], 4), ([3, nan, 2, nan], 2)])
def test_a_score_of_nan_is_never_the_best(scores, weight):
    class Scoring(Hook):
        def after_val_epoch(self, runner, metrics):
            metrics['toy/mAP'] = scores[runner.epoch - 1]

    train(toy(), 'run', hooks=[Scoring()])
    assert kept() == weight


def test_the_report_gets_the_losses_and_the_validations(monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.engine.best.write_report', write := Mock())
    train(toy(epochs=2, peak=2), 'run')
    _, title, _, scores, _, history = write.call_args.args
    assert (title, scores.numbers['toy/mAP'], history.unit, history.length, history.best) == ('run', 100, 'epoch', 2, 1)
    assert {name: values.tolist() for name, values in history.losses.items()} == dict(loss=[100, 99, 98, 97])
    assert history.validations == [(1, {'toy/mAP': 100}), (2, {'toy/mAP': 98})]
