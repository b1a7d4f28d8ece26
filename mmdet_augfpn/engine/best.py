"""Keeps a run's best weights in best.pth, and writes its report."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import IterBasedTrainLoop, Runner

from ..config.walking import pipeline_of
from ..data import image_reader
from ..files import numbered_file
from ..report import History, write_report
from ..report.figures import main_figures
from ..scoring import Scores
from .checkpoint_file import Checkpoint, read_checkpoint, write_checkpoint
from .folder import RunFolder
from .runner import CarefulRunner, copy_of_weights


class Best(NamedTuple):
    """The weights in best.pth.

    Attributes:
        metric, score: What they were chosen by; None if they are merely the latest.
        scores: None if they were not validated in this sitting.
    """

    position: float
    metric: str | None = None
    score: float | None = None
    scores: Scores | None = None


def unit_of(runner: Runner) -> str:
    return 'step' if isinstance(runner.train_loop, IterBasedTrainLoop) else 'epoch'


def position(runner: Runner) -> float:
    """How many of the run's units are done."""
    return runner.iter if unit_of(runner) == 'step' else runner.epoch


class BestHook(Hook):
    """best.pth holds its own score, so the two cannot part when a run is killed. The folder's record holds the curve.

    Every rank has the same metrics, and comes to the same decisions. Rank 0 writes.

    Args:
        stamp: Our entry in the `meta` of the run's checkpoints.
    """

    priority = 'LOWEST'  # after the hooks that add metrics

    def __init__(self, folder: RunFolder, stamp: dict, is_resumed: bool) -> None:
        self.folder, self.stamp, self.is_resumed = folder, stamp, is_resumed
        self.best, self.latest = Best(-1), Scores({}, [])
        self.validations: list[tuple[float, dict]] = []
        self.validated_weights: dict = {}

    def before_train(self, runner: CarefulRunner) -> None:
        state: list = [self._claim_files() if is_main_process() else None]
        broadcast_object_list(state)
        self.path, self.report, validations = state[0]
        self.validations = [(then, figures) for then, figures in validations if then <= position(runner)]
        if self.is_resumed and self.path.exists():
            self._take_up(runner, read_checkpoint(self.path))

    def before_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        """Only now is it certain which weights are validated: a hook may swap in their average for that long."""
        if batch_idx == 0 and is_main_process():
            self.validated_weights = copy_of_weights(runner.model)

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        self.latest = Scores.of(metrics or {}, runner.val_evaluator)
        weights, self.validated_weights = self.validated_weights, {}
        metric, sign = _criterion(runner, self.latest)
        new = Best(position(runner), metric, self.latest.numbers.get(metric or ''), self.latest)
        if _replaces(new, self.best, sign):
            self._keep(runner, new, weights)
        self.validations.append((new.position, main_figures(self.latest, brief=True)))
        if is_main_process():
            self.folder.note(validations=self.validations)

    def after_train(self, runner: Runner) -> None:
        if self._owes_a_validation(runner):
            runner.val_loop.run()
        if self.best.score is None and self.best.position != position(runner):
            checkpoint = dict(meta={}, state_dict=copy_of_weights(runner.model))
            if is_main_process():
                runner.call_hook('before_save_checkpoint', checkpoint=checkpoint)  # averaged weights, if there are any
            self._keep(runner, Best(position(runner)), checkpoint['state_dict'])
        if is_main_process():
            self._write_report(runner)

    def describe(self, runner: Runner) -> str:
        """What the kept weights are."""
        place = f'{unit_of(runner)} {self.best.position:,.10g}'
        if self.best.metric:
            return f'the weights of {place}, the best by {self.best.metric}'
        reason = 'no metric says which are best' if self.best.scores else 'they were not validated'
        return f'the last weights, of {place} ({reason})'

    def _claim_files(self) -> tuple[Path, Path, list]:
        """Those of the run that goes on, or else the first free names: no other weights or page are replaced."""
        record = self.folder.record if self.is_resumed else {}
        best, report = self.folder.checkpoint_folder / 'best.pth', self.folder.path / 'report.html'
        best = next(path for path in numbered_file(best) if not path.exists() or _is_kept_by(path, record))
        report = next(path for path in numbered_file(report) if not path.exists() or path.name == record.get('report'))
        self.folder.note(best=best.name, report=report.name, validations=record.get('validations', []))
        return best, report, self.folder.record['validations']

    def _take_up(self, runner: CarefulRunner, kept: Checkpoint) -> None:
        """Scores an earlier sitting's best again: for the report, and since the data may have changed."""
        self.best = Best(**kept.stamp['best'])
        if self.best.metric and runner.val_loop:
            runner.logger.info(f'Scoring {self.path}, which later weights have to beat.')
            scores = Scores.of(runner.validate_aside(kept.weights), runner.val_evaluator)
            metric = _criterion(runner, scores, self.best.metric)[0]
            before, score = self.best, scores.numbers.get(metric or '', self.best.score)
            self.best = Best(before.position, metric, score, scores)
            if (metric, score) != (before.metric, before.score):
                self._keep(runner, self.best, kept.weights)

    def _owes_a_validation(self, runner: Runner) -> bool:
        """The run was stopped early, or had been killed between its last checkpoint and its last validation."""
        is_due = runner.val_loop and position(runner) >= getattr(runner.train_loop, 'val_begin', 0)
        return bool(is_due) and position(runner) not in [then for then, _ in self.validations]

    def _keep(self, runner: Runner, best: Best, weights: dict) -> None:
        self.best = best
        if is_main_process():
            stamp = dict(best=dict(position=best.position, metric=best.metric, score=best.score))
            meta = dict(
                cfg=runner.cfg.pretty_text,
                dataset_meta=getattr(runner.train_dataloader.dataset, 'metainfo', {}),
                seed=runner.seed,
                augfpn=self.stamp | stamp | dict(min_score=best.scores.min_score if best.scores else None),
            )
            write_checkpoint(self.path, weights, meta)

    def _write_report(self, runner: Runner) -> None:
        logs = runner.message_hub.log_scalars.items()
        names = {key: key.removeprefix('train/') for key, _ in logs if key.startswith('train/') and 'loss' in key}
        losses = {names[key]: log.data[0] for key, log in logs if key in names}
        history = History(unit_of(runner), position(runner), losses, self.validations, self.best.position)
        about = f'{self.path.name} has {self.describe(runner)}.'
        read = image_reader(pipeline_of(runner.cfg, 'val'))
        write_report(self.report, self.folder.path.absolute().name, about, self.best.scores, read, history)


def best_hook(runner: Runner) -> BestHook:
    """That of a runner which `train` made."""
    return next(hook for hook in runner.hooks if isinstance(hook, BestHook))


def _criterion(runner: Runner, scores: Scores, before: str | None = None) -> tuple[str | None, int]:
    """The metric to go by, and -1 if less of it is better: the config's `save_best`, or else the headline figure."""
    for hook in runner.hooks:
        is_named = isinstance(hook, CheckpointHook) and hook.save_best and 'auto' not in hook.save_best
        if is_named and hook.key_indicators[0] in (*scores.numbers, before):
            return hook.key_indicators[0], -1 if hook.rules[0] == 'less' else 1
    return scores.headline or before, 1


def _replaces(new: Best, old: Best, sign: int) -> bool:
    """Of equals, the later weights have had more training."""
    if old.score is None or math.isnan(old.score):
        return True
    return new.score is not None and (new.metric != old.metric or sign * new.score >= sign * old.score)


def _is_kept_by(path: Path, record: dict) -> bool:
    with suppress(ValueError):
        return path.name == record.get('best') and 'best' in read_checkpoint(path).stamp
    return False
