"""A checkpoint hook after which a run can always resume."""

from pathlib import Path
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from ..files import write_whole


@register_backend('whole_file')
class _WholeFileBackend(LocalBackend):
    def put(self, obj: bytes, filepath: str | Path) -> None:
        write_whole(filepath, obj)


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """`CheckpointHook` for local folders that never trades a good checkpoint for a bad one.

    Files appear whole or not at all, old ones go only after the new one is there, and a loss or a
    weight that is not finite stops the training.
    """

    def __init__(self, **kwargs: Any) -> None:
        if kwargs.get('backend_args') or '://' in str(kwargs.get('out_dir')):
            raise ValueError("SafeCheckpointHook writes to local folders; use type='CheckpointHook' for others.")
        super().__init__(**{**kwargs, 'backend_args': dict(backend='whole_file')})

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not torch.isfinite(outputs['loss']):
            raise self._diverged(runner, f'The loss is {outputs["loss"].item()}', runner.iter + 1)
        super().after_train_iter(runner, batch_idx, data_batch, outputs)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        if not all(weight.isfinite().all() for weight in runner.model.parameters()):
            raise self._diverged(runner, 'Some weights are not finite', meta['iter'])
        name = self.filename_tmpl.format(step)
        self.last_ckpt = str(Path(self.out_dir, name))
        stale = []
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            stale = [*self.keep_ckpt_ids, step][: -self.max_keep_ckpts]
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
            write_whole(Path(runner.work_dir, 'last_checkpoint'), self.last_ckpt)
            for old in stale:
                Path(self.out_dir, self.filename_tmpl.format(old)).unlink(missing_ok=True)

    def _diverged(self, runner: Runner, symptom: str, iteration: int) -> FloatingPointError:
        kept = runner.message_hub.runtime_info.get('last_ckpt')
        return FloatingPointError(
            f'{symptom} at iteration {iteration}. '
            + (f'The last good checkpoint is {kept}. ' if kept else 'No checkpoint was saved yet. ')
            + 'Try a lower learning rate, a longer warm-up or optim_wrapper.clip_grad.'
        )
