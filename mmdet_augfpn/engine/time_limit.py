"""A run whose length is set by the clock.

The config's schedule is kept, and played in the time given: when a third of that has passed, the schedulers stand
where they would after a third of the config's steps. An epoch is then a share of the time, not a pass over the data.
"""

import math
from collections.abc import Iterator
from itertools import count, islice
from time import monotonic
from typing import Any

import torch
from mmdet.registry import HOOKS, LOOPS
from mmengine import Config, print_log
from mmengine.dist import broadcast_object_list
from mmengine.hooks import ParamSchedulerHook
from mmengine.runner import EpochBasedTrainLoop, Runner

from ..config import load_config
from ..config.finding import import_plugin
from ..config.length import counts_epochs
from ..config.walking import type_of
from ..plurals import counted
from .schedule import built_schedulers, warmup_steps

WARMUP_SHARE = 0.1
"""A warm-up goes by steps, but is over after this share of the time."""
VALIDATION_SHARE = 0.1
"""Validations before the last are left out where they would take more."""
LAST_VALIDATION_SHARE = 0.5
"""At most this much is kept free for the last one."""
EPOCHS_OF_A_RUN_BY_STEPS = 10


def with_minutes(cfg: Config, minutes: float) -> Config:
    """A copy of `cfg` that takes `minutes`, from its first step to the end of its last validation."""
    if not 0 < minutes < math.inf:
        raise ValueError(f'--minutes must be above 0, not {minutes}.')
    cfg = load_config(cfg)
    loop, hooks = cfg.train_cfg, cfg.setdefault('default_hooks', {})
    if counts_epochs(cfg):
        settings = {key: value for key, value in loop.items() if key not in ('type', 'by_epoch', 'minutes')}
    else:
        settings = dict(max_epochs=EPOCHS_OF_A_RUN_BY_STEPS, planned_steps=loop.max_iters)
        if hooks.get('checkpoint'):
            hooks['checkpoint'].update(by_epoch=True, interval=1)
    cfg.train_cfg = dict(type='TimedTrainLoop', minutes=minutes, **settings)
    cfg.default_hooks = {**hooks, 'param_scheduler': dict(type='TimedSchedulerHook')}
    import_plugin(cfg)
    return cfg


def minutes_of(cfg: Any) -> float | None:
    loop = cfg.get('train_cfg') or {}
    return loop['minutes'] if type_of(loop) == 'TimedTrainLoop' else None


@LOOPS.register_module()
class TimedTrainLoop(EpochBasedTrainLoop):
    """Use it through `with_minutes`. A resumed run takes the share of `minutes` that its epochs have left.

    Args:
        planned_steps: The steps that the schedule was written for. By default, those of `max_epochs` passes.
    """

    _epoch: int

    def __init__(self, *args: Any, minutes: float, planned_steps: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._max_iters = planned_steps or self.max_iters
        self.seconds = 60 * minutes
        self.progress = 0.0

    def run(self) -> torch.nn.Module:
        runner = self.runner
        runner.optim_wrapper.initialize_count_status(runner.model, self.iter, -1)  # no step is known to be the last
        runner.call_hook('before_train')
        print_log(f'By the clock: {self.seconds / 60:g} minutes, in {self.max_epochs} equal epochs.', 'current')
        self.progress = self.epoch / self.max_epochs
        self.began = monotonic() - self.progress * self.seconds
        self.validation_seconds, self.spent_validating = self._guess_validation_seconds(), 0.0
        self.batches, first_step = self._endless_batches(), self.iter
        while self.epoch < self.max_epochs and not self.stop_training:
            before = self.epoch
            self.run_epoch()
            self._decide_current_val_interval()
            if runner.val_loop is not None and _as_on_rank_zero(self._should_validate(before)):
                began = monotonic()
                runner.val_loop.run()
                self.validation_seconds = monotonic() - began
                self.spent_validating += self.validation_seconds
        steps = self.iter - first_step
        print_log(
            f'That was {counted(steps, "step")}, or {steps / len(self.dataloader):.1f} times the data.', 'current'
        )
        runner.call_hook('after_train')
        return runner.model

    def run_epoch(self) -> None:
        """Trains until this epoch's time is over. If a step outlasts several epochs, they count as done."""
        self.runner.call_hook('before_train_epoch')
        self.runner.model.train()
        for index in count():
            self.run_iter(index, next(self.batches))
            self._read_the_clock()
            _advance(self.runner, by_epoch=False, position=self._scheduled_step())
            epochs_done = math.floor(self.progress * self.max_epochs)
            if epochs_done > self._epoch:
                break
        self._epoch = epochs_done - 1
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1

    def _read_the_clock(self) -> None:
        kept_free = min(self.validation_seconds, LAST_VALIDATION_SHARE * self.seconds)
        share = _as_on_rank_zero((monotonic() - self.began) / (self.seconds - kept_free))
        self.progress = min(max(share, self.progress), 1.0)
        self.runner.message_hub.update_info('progress', self.progress)

    def _scheduled_step(self) -> int:
        """Where the config's schedule stands now."""
        warmup = warmup_steps(self.runner)
        warmed_up = max(self.iter, int(warmup * self.progress / WARMUP_SHARE))
        return warmed_up if warmed_up < warmup else max(warmup, int(self.progress * self.max_iters))

    def _should_validate(self, epochs_before: int) -> bool:
        is_due = self.epoch >= self.val_begin and self.epoch // self.val_interval > epochs_before // self.val_interval
        allowed = VALIDATION_SHARE * self.progress * self.seconds
        is_affordable = self.spent_validating + self.validation_seconds <= allowed
        return self.epoch == self.max_epochs or (is_due and is_affordable)

    @torch.no_grad()
    def _guess_validation_seconds(self) -> float:
        """From a few batches. The quickest counts, since the first ones also set things up."""
        if self.runner.val_loop is None:
            return 0.0
        loader, ticks = self.runner.val_loop.dataloader, [monotonic()]
        self.runner.model.eval()
        for batch in islice(loader, 4):
            self.runner.model.val_step(batch)
            ticks.append(monotonic())
        return len(loader) * min((end - start for start, end in zip(ticks, ticks[1:])), default=0.0)

    def _endless_batches(self) -> Iterator[Any]:
        """Whole passes over the data, each in a new order, wherever the epochs end."""
        if not len(self.dataloader):
            raise ValueError('The training data does not fill one batch.')
        sampler = getattr(self.dataloader.batch_sampler, 'sampler', self.dataloader.sampler)
        for number in count(math.ceil(self.iter / len(self.dataloader))):
            if hasattr(sampler, 'set_epoch'):
                sampler.set_epoch(number)
            yield from self.dataloader


@HOOKS.register_module()
class TimedSchedulerHook(ParamSchedulerHook):
    """Keeps the schedulers at the pace of a `TimedTrainLoop`."""

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        """The loop does it, once it has read the clock."""

    def after_train_epoch(self, runner: Runner) -> None:
        _advance(runner, by_epoch=True, position=runner.epoch + 1)


def _advance(runner: Runner, by_epoch: bool, position: int) -> None:
    """Step by step, since each scheduler builds on the value that the one before it has left."""
    schedulers = [one for one in built_schedulers(runner) if one.by_epoch == by_epoch]
    schedulers = [one for one in schedulers if not getattr(one, 'need_val_args', False)]
    while schedulers and schedulers[0]._global_step < position:
        for scheduler in schedulers:
            scheduler.step()


def _as_on_rank_zero(value: Any) -> Any:
    """The ranks' clocks differ, and they must stop together."""
    values = [value]
    broadcast_object_list(values)
    return values[0]
