"""A checkpoint hook after which a run can always resume."""

from pathlib import Path, PureWindowsPath
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from ..files import whole_file, write_whole
from .divergence import DivergenceWatch


@register_backend('whole_file')
class _WholeFileBackend(LocalBackend):
    def put(self, obj: bytes, filepath: str | Path) -> None:
        write_whole(filepath, obj)


def saves_locally(settings: dict) -> bool:
    """Whether a checkpoint hook with these arguments writes to an ordinary folder."""
    has_backend = settings.get('backend_args') or settings.get('file_client_args')
    return not has_backend and '://' not in str(settings.get('out_dir'))


def file_name(path: str) -> str:
    """The last part of a path that was written on any system."""
    return PureWindowsPath(path).name


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """`CheckpointHook` for local folders that never trades a good checkpoint for a bad one.

    Files appear whole or not at all, an old one (the best included) goes only after the new one is there,
    and training stops once it has diverged.
    """

    def __init__(self, **kwargs: Any) -> None:
        if not saves_locally(kwargs):
            raise ValueError("SafeCheckpointHook writes to local folders; use type='CheckpointHook' for others.")
        super().__init__(**{**kwargs, 'backend_args': dict(backend='whole_file')})
        self.watch = DivergenceWatch()
        self.last_good: str | None = None
        self.outdated: list[int] = []

    def before_train(self, runner: Runner) -> None:
        """A resumed run remembers paths, which may be in the folder that this one was copied from."""
        super().before_train(runner)
        hub = runner.message_hub
        self.last_good = self._own_copy(hub.get_info('last_ckpt'))
        best = {key: self._own_copy(path) for key, path in self._best_paths().items()}
        self._set_best_paths(best)
        for key, path in best.items():
            hub.update_info(f'best_ckpt{key}', path)
            if path is None:
                hub.pop_info(f'best_score{key}')

    def before_train_epoch(self, runner: Runner) -> None:
        self.watch.begin_epoch(runner)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._stop_if(self.watch.check_loss(runner, outputs['loss']))
        super().after_train_iter(runner, batch_idx, data_batch, outputs)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        self._stop_if(self.watch.check_weights(runner, meta['iter']))
        name = self.filename_tmpl.format(step)
        self.last_ckpt = str(Path(self.out_dir, name))
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            self.outdated += [*self.keep_ckpt_ids, step][: -self.max_keep_ckpts]
            self.keep_ckpt_ids.append(step)
            runner.message_hub.update_info('keep_ckpt_ids', list(self.keep_ckpt_ids))
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        runner.save_checkpoint(
            self.out_dir,
            name,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
            by_epoch=self.by_epoch,
            backend_args=self.backend_args,
            **self.args,
        )
        if is_main_process():
            with whole_file(Path(runner.work_dir, 'last_checkpoint')) as partial:
                partial.write_text(self.last_ckpt, errors='replace')  # in the system's encoding, as MMEngine reads it
        if not self.watch.bad_steps:  # or else these may be the very weights that give NaN
            self.last_good = self.last_ckpt
            self._delete([Path(self.out_dir, self.filename_tmpl.format(old)) for old in self.outdated])
            self.outdated.clear()

    def _save_best_checkpoint(self, runner: Runner, metrics: dict) -> None:
        """The stock method deletes the old best first. It cannot while it does not know of it."""
        old = self._best_paths()
        self._set_best_paths(dict.fromkeys(old))
        super()._save_best_checkpoint(runner, metrics)
        new = {key: path or old[key] for key, path in self._best_paths().items()}
        self._set_best_paths(new)
        self._delete([Path(path) for path in old.values() if path and path not in new.values()])

    def _best_paths(self) -> dict[str, str | None]:
        """By the ending of their keys in the message hub: '' for a single metric, else '_METRIC'."""
        if not self.save_best:
            return {}
        if len(self.key_indicators) == 1:
            return {'': self.best_ckpt_path}
        return {f'_{metric}': path for metric, path in self.best_ckpt_path_dict.items()}

    def _set_best_paths(self, paths: dict[str, str | None]) -> None:
        for key, path in paths.items():
            if key:
                self.best_ckpt_path_dict[key.removeprefix('_')] = path
            else:
                self.best_ckpt_path: str | None = path

    def _own_copy(self, path: str | None) -> str | None:
        if path and (own := Path(self.out_dir, file_name(path))).is_file():
            return str(own)
        return None

    @staticmethod
    def _delete(paths: list[Path]) -> None:
        if is_main_process():
            for path in paths:
                path.unlink(missing_ok=True)

    def _stop_if(self, symptom: str | None) -> None:
        if symptom:
            kept = f'The last good checkpoint is {self.last_good}' if self.last_good else 'No checkpoint is good yet'
            advice = 'Try a lower learning rate, a longer warm-up or optim_wrapper.clip_grad'
            raise FloatingPointError(f'{symptom}. {kept}. {advice}.')
