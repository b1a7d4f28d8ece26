import io
import logging
import sys
import warnings
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from commands import augfpn
from mmengine import MMLogger, print_log
from mmengine.hooks import Hook
from pycocotools.coco import COCO
from toy import toy

from mmdet_augfpn.engine import progress, train
from mmdet_augfpn.engine.devices import is_first_rank
from mmdet_augfpn.engine.terminal import quiet_terminal

pytestmark = pytest.mark.usefixtures('here')


class Talkative(Hook):
    def before_train(self, runner):
        print('my own', 'print')
        runner.logger.info('my own log')
        runner.logger.warning('watch out\n' + 'key, ' * 1000 + '\nkey, ' * 300)
        runner.logger.error('an error')
        warnings.warn('few workers', stacklevel=1)
        warnings.warn('for developers', FutureWarning, stacklevel=1)
        COCO().createIndex()


@pytest.mark.filterwarnings('always')
def test_the_libraries_lines_go_to_the_log_and_warnings_show(capsys):
    before = sys.stdout, warnings.showwarning
    with quiet_terminal():
        COCO().createIndex()
        runner = train(toy(epochs=1), 'run', hooks=[Talkative()])
    said, log = capsys.readouterr().out, next(Path('run').glob('*/*.log')).read_text()
    shown = ['Training in run.', 'my own print', 'my own log', 'Warning: watch out', 'Warning: few workers']
    assert [line for line in said.splitlines() if not line.startswith(' ') and 'an error' not in line] == shown
    assert 'an error' in said and len(said) < 1200
    assert all(words in log for words in ('System environment', 'for developers', 'key, ' * 1000, 'toy/mAP'))
    assert log.count('creating index') == 2
    runner.logger.info('as before')
    assert (sys.stdout, warnings.showwarning) == before and 'INFO' in capsys.readouterr().out


@pytest.mark.parametrize('flags', [[], ['--verbose']])
def test_verbose_shows_them(flags, capsys):
    toy(epochs=2, peak=2).dump('counting.py')
    augfpn('train', 'counting.py', *flags)
    said = capsys.readouterr()
    assert ('System environment' in said.out) == bool(flags) and '\r' not in said.out + said.err
    lines = [line for line in said.out.splitlines() if line.startswith('Epoch ')]
    assert lines == ['Epoch 1/2  loss 99.500  toy/mAP 100  (best)', 'Epoch 2/2  loss 98.500  toy/mAP 98']


def test_a_library_call_keeps_mmengines_lines(capsys):
    train(toy(epochs=1), 'run')
    assert 'System environment' in capsys.readouterr().out


def test_later_ranks_are_silent(monkeypatch, capsys):
    for variable in ('RANK', 'SLURM_PROCID'):
        monkeypatch.setenv(variable, '1')
    assert [is_first_rank(launcher) for launcher in ('none', 'pytorch', 'slurm', 'mpi')] == [True, False, False, True]
    with quiet_terminal(is_silent=True):
        train(toy(epochs=1), 'run')
        MMLogger.get_current_instance().warning('once is enough')
    assert not capsys.readouterr().out


def test_a_name_that_the_terminal_cannot_spell_stops_nothing(monkeypatch):
    monkeypatch.setattr(sys, 'stdout', io.TextIOWrapper(raw := io.BytesIO(), 'ascii', newline='\n'))
    MMLogger.get_instance('ascii')
    with quiet_terminal():
        print_log('螺母', 'current')
        print('unfinished', end='')
    assert raw.getvalue() == b'\\u87ba\\u6bcd\nunfinished'


class Clock(Hook):
    """A step takes 20 seconds. With `share`, the run is that much further at each."""

    def __init__(self, monkeypatch, share=None):
        self.now, self.share = 0, share
        monkeypatch.setattr(progress, 'time', self)

    def monotonic(self):
        return self.now

    def before_train_iter(self, runner, *args, **kwargs):
        self.now += 20
        if self.share:
            runner.message_hub.update_info('progress', self.share * (runner.iter + 1))


@pytest.mark.parametrize(
    'share, lines',
    [
        (None, ['25%, 02:00 left, epoch 1/4', '62%, 01:00 left, epoch 3/4']),
        (0.1, ['20%, 02:40 left, epoch 1', '50%, 01:40 left, epoch 3']),
    ],
)
def test_a_pipe_gets_a_line_now_and_then_with_the_time_left(share, lines, monkeypatch, capsys):
    with quiet_terminal(), progress.progress_hooks() as hooks:
        train(toy(), 'run', hooks=[Clock(monkeypatch, share), *hooks])
    said = [line.partition(', loss')[0] for line in capsys.readouterr().out.splitlines() if '%' in line]
    assert said == [f'Training {line}' for line in lines]


def test_a_terminal_gets_a_bar_which_goes_after_an_error(monkeypatch):
    screen = type('Screen', (io.StringIO,), dict(isatty=lambda self: True))()
    monkeypatch.setattr(sys, 'stdout', screen), monkeypatch.setattr(sys, 'stderr', screen)
    with pytest.raises(KeyboardInterrupt), quiet_terminal(), progress.progress_hooks() as hooks:
        train(toy(epochs=2), 'run', hooks=hooks)
        raise KeyboardInterrupt
    frames = screen.getvalue().split('\r')
    assert any(frame.startswith('Training  50% |') and 'left' in frame for frame in frames)
    assert any(frame.startswith('Epoch 1/2') for frame in frames) and not frames[-2].strip()


def test_the_pauses_between_lines_grow_to_ten_minutes(monkeypatch, capsys):
    clock, moments = Clock(monkeypatch), []
    meter = progress.Meter('Working')
    for clock.now in range(3000):
        meter.advance(clock.now / 1000, 'a note')
        if said := capsys.readouterr().out:
            moments.append(clock.now)
            last = said
    assert np.diff([0, *moments]).tolist() == [30, 45, 68, 102, 152, 228, 342, 513, 600, 600]
    assert last == 'Working 100%, 00:00 left, a note\n'


def test_a_run_by_steps_shows_them_with_the_mean_of_the_last_50_losses(monkeypatch, capsys):
    loop = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=60, val_interval=55)
    cfg = toy(train_cfg=loop, **{'train_dataloader.sampler.type': 'InfiniteSampler', 'default_hooks.checkpoint': None})
    monkeypatch.setattr(progress.Meter, 'show', lambda meter, note: notes.append((meter.share, note)))
    notes = []
    with quiet_terminal(), progress.progress_hooks() as hooks:
        train(cfg, 'run', hooks=hooks)
    assert notes[2] == (3 / 60, 'step  3/60, loss 99.000')
    assert notes[55:57] == [(55 / 60, 'validating 1/2'), (55 / 60, 'validating 2/2')]
    assert 'Step 55/60  loss 70.500  toy/mAP 49  (best)' in capsys.readouterr().out


def test_a_test_counts_its_batches(monkeypatch):
    notes, hook, runner = [], progress.ProgressHook(), Mock(test_dataloader=range(4))
    monkeypatch.setattr(progress.Meter, 'show', lambda meter, note: notes.append((meter.title, meter.share, note)))
    hook.before_test(runner)
    hook.after_test_iter(runner, 0)
    assert notes == [('Testing', 0.25, 'batch 1/4')]


def say(package, text, level=logging.INFO):
    """Logs it as the code of that package would."""
    scope = dict(__name__=f'{package}.part', log=print_log, text=text, level=level)
    exec("log(text, 'current', level)", scope)


def test_who_is_heard_and_how_often(capsys):
    MMLogger.get_instance('speakers')
    with quiet_terminal():
        for package in ('mmdet_augfpn', 'mine', 'mmdet') * 2:
            say(package, f'a line of {package}')
            say(package, f'{package} has deprecated it', logging.WARNING)
        say('mmdet', 'a real warning\nthat speaks of deprecation', logging.WARNING)
    assert capsys.readouterr().out.splitlines() == [
        'a line of mmdet_augfpn',
        'Warning: mmdet_augfpn has deprecated it',
        'a line of mine',
        'Warning: mine has deprecated it',
        'a line of mine',
        'Warning: a real warning',
        '  that speaks of deprecation',
    ]


@pytest.mark.parametrize(
    'lines, shown',
    [
        (['a' * 600, '', 'b' * 601, 'c: copying a param of some shape'], ['a' * 600, 'b' * 600 + '...', 'c']),
        ('0123456789', '0123456789'),
        ('0123456789x', [*'01234', '... (--verbose shows all)', *'6789x']),
    ],
    ids=['long lines', 'ten lines', 'eleven lines'],
)
def test_a_long_warning_is_shortened(lines, shown, capsys):
    with quiet_terminal():
        say('mine', '\n'.join(lines), logging.WARNING)
    assert capsys.readouterr().out == 'Warning: ' + '\n  '.join(shown) + '\n'
