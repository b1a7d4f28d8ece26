"""Shows how far a run or a test has come."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from ..report import figures_line
from .best import best_hook, position, unit_of
from .terminal import Terminal

FIRST_PAUSE, LONGEST_PAUSE = 30, 600
"""Seconds between the lines that stand in for the bar. Each pause is half as long again as the last."""
LOSS_STEPS = 50


class Meter:
    """A bar on a terminal. In a pipe or a file, or among MMEngine's lines, a line now and then."""

    def __init__(self, title: str) -> None:
        self.title, self.share, self.left = title, 0.0, ''
        self.start: tuple[float, float] | None = None
        self.pause: float = FIRST_PAUSE
        self.next_line = time.monotonic() + self.pause
        has_room = isinstance(sys.stdout, Terminal) and sys.stdout.isatty() and sys.stderr.isatty()
        layout = '{desc} {percentage:3.0f}% |{bar}| {elapsed}{postfix}'
        options = dict(bar_format=layout, leave=False, dynamic_ncols=True, miniters=0, mininterval=0.2)
        self.bar = tqdm(desc=title, total=1, **options) if has_room else None

    def advance(self, share: float, note: str) -> None:
        """The clock starts at the first call, so that neither a slow start nor an earlier sitting counts."""
        now, self.share = time.monotonic(), min(max(share, 0), 1)
        began, share_then = self.start = self.start or (now, self.share)
        if self.share > share_then:
            self.left = f'{tqdm.format_interval((now - began) * (1 - self.share) / (self.share - share_then))} left'
        self.show(note)

    def show(self, note: str) -> None:
        text = ', '.join(filter(None, (self.left, note)))
        if self.bar is not None:
            self.bar.set_postfix_str(text, refresh=False)
            self.bar.n = self.share
            self.bar.update(0)
        elif time.monotonic() >= self.next_line:
            print(f'{self.title} {self.share:.0%}, {text}', flush=True)
            self.pause = min(1.5 * self.pause, LONGEST_PAUSE)
            self.next_line = time.monotonic() + self.pause

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


class ProgressHook(Hook):
    """On rank 0: a meter, and a line for each validation.

    The share done is the message hub's `progress`, if a hook that sets the run's length by the clock keeps that.
    """

    priority = 'LOWEST'

    def __init__(self) -> None:
        self.meter: Meter | None = None

    def before_train(self, runner: Runner) -> None:
        self.meter = Meter('Training') if is_main_process() else None

    def before_test(self, runner: Runner) -> None:
        self.meter = Meter('Testing') if is_main_process() else None

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.meter:
            share = runner.message_hub.get_info('progress', (runner.iter + 1) / runner.max_iters)
            current = runner.epoch + 1 if unit_of(runner) == 'epoch' else runner.iter + 1
            self.meter.advance(share, f'{_place(runner, current)}, {_loss(runner)}')

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.meter:
            self.meter.show(f'validating {batch_idx + 1:,}/{len(runner.val_dataloader):,}')

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        if self.meter:
            hook = best_hook(runner)
            parts = [
                _place(runner, position(runner)).capitalize(),
                _loss(runner),
                figures_line(hook.latest, brief=True),
            ]
            print(*filter(None, parts), *(['(best)'] if hook.latest is hook.best.scores else []), sep='  ', flush=True)

    def after_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.meter:
            batches = len(runner.test_dataloader)
            self.meter.advance((batch_idx + 1) / batches, f'batch {batch_idx + 1:,}/{batches:,}')

    def close(self) -> None:
        if self.meter:
            self.meter.close()


@contextmanager
def progress_hooks() -> Iterator[list[Hook]]:
    """For `train` and `score`. The bar goes when the block ends, also after an error."""
    with closing(ProgressHook()) as hook:
        yield [hook]


def _place(runner: Runner, current: float) -> str:
    unit, text = unit_of(runner), f'{current:,.10g}'
    if runner.message_hub.get_info('progress') is not None:
        return f'{unit} {text}'
    length = f'{runner.max_epochs if unit == "epoch" else runner.max_iters:,}'
    return f'{unit} {text:>{len(length)}}/{length}'


def _loss(runner: Runner) -> str:
    losses = runner.message_hub.log_scalars.get('train/loss')
    return f'loss {losses.mean(LOSS_STEPS):.3f}' if losses else ''
