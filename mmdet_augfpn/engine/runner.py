"""MMEngine's runner, kept from writing over anything and from opening a checkpoint as a program."""

import os
import sys
from logging import FileHandler
from pathlib import Path
from typing import Any

import torch
from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS, RUNNERS
from mmengine import Config, MMLogger
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from mmengine.runner.checkpoint import load_state_dict
from torch import nn

from ..config.finding import config_errors, load_config
from ..config.padding import evaluate_one_image_at_a_time
from ..config.registered import registered
from ..config.walking import sections, type_of
from ..files import new_folder, numbered
from ..models.fpn_start import complete_weights
from ..models.precision import keep_boxes_in_float32
from ..scoring.metric import FOR_THE_LOG
from .checkpoint_file import Checkpoint, read_checkpoint
from .checkpoint_hook import saves_locally
from .devices import device
from .terminal import Terminal

_timestamps: set[str] = set()
"""Those of this process. MMEngine names its loggers after them, and would hand a second run the first one's."""


class CarefulRunner(Runner):
    """Writes only to a log folder of its own, and where its hooks save checkpoints."""

    opened: Checkpoint | None = None
    """The checkpoint to load, if it has been read already."""

    def dump_config(self) -> None:
        """Leaves that to the run's folder. The log folder has a copy too."""

    def setup_env(self, env_cfg: dict) -> None:
        super().setup_env(env_cfg)
        names = [self._new_log_folder() if is_main_process() else None]
        broadcast_object_list(names)
        self._timestamp = names[0]

    def _new_log_folder(self) -> str:
        stamps = (path for path in numbered(Path(self.work_dir, self.timestamp)) if path.name not in _timestamps)
        folder = new_folder(next(stamps))
        _timestamps.add(folder.name)
        return folder.name

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        if isinstance(sys.stdout, Terminal):
            sys.stdout.listen_to(logger)
        return logger

    def close_log(self) -> None:
        """Its logger stays MMEngine's current one, and would write what the process does next into this run's log."""
        for handler in [handler for handler in self.logger.handlers if isinstance(handler, FileHandler)]:
            self.logger.removeHandler(handler)
            handler.close()

    def build_visualizer(self, visualizer: Any = None) -> Any:
        if isinstance(visualizer, dict):  # under its usual name, it would be an earlier run's, with that one's folder
            visualizer = dict(visualizer, name=self.experiment_name)
        return super().build_visualizer(visualizer)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        """Some backbones freeze stages only in `train()`. The wrapper must not wait for those stages' gradients.

        They are thawed again until training starts, so that the optimiser has the groups that MMEngine gives it.
        """
        keep_boxes_in_float32(model)
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        model.train()
        wrapped = super().wrap_model(model_wrapper_cfg, model)
        for parameter in trainable:
            parameter.requires_grad_()
        return wrapped

    def load_checkpoint(self, filename: str, *args: object, **kwargs: object) -> dict:
        is_known = self.opened is not None  # the command has named it
        checkpoint, self.opened = self.opened or read_checkpoint(filename), None
        model = bare_model(self.model)
        complete_weights(model, checkpoint.weights, (checkpoint.config or {}).get('model'))
        if not checkpoint.weights.keys() & model.state_dict().keys():
            raise ValueError(f"{filename} has none of this model's weights. Those of a backbone go in its init_cfg.")
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint.content)
        load_state_dict(model, checkpoint.weights, logger=self.logger)
        self._has_loaded = True
        self.logger.info(f'Load checkpoint from {filename}', extra=FOR_THE_LOG if is_known else None)
        return checkpoint.content

    def validate_aside(self, weights: dict) -> dict:
        """The metrics of other weights. No hook hears of it, and the run goes on as it would have."""
        model, hooks = bare_model(self.model), self.hooks
        own, self._hooks = copy_of_weights(model), list[Hook]()
        try:
            with torch.random.fork_rng(devices=[]):
                model.load_state_dict(weights)
                return self.val_loop.run()
        finally:
            model.load_state_dict(own)
            self._hooks = hooks


def copy_of_weights(model: nn.Module) -> dict:
    """On the CPU."""
    weights = bare_model(model).state_dict()
    weights.update({name: one.to('cpu', copy=True) for name, one in weights.items() if torch.is_tensor(one)})
    return weights


def bare_model(model: Any) -> Any:
    """The detector inside the wrappers for ranks and for test-time augmentation."""
    while is_model_wrapper(model) or isinstance(getattr(model, 'module', None), nn.Module):
        model = model.module
    return model


def build_runner(cfg: Config) -> CarefulRunner:
    """A runner for `cfg.work_dir`. Choosing that folder is the caller's business."""
    cfg = load_config(cfg)
    cfg.default_scope = cfg.get('default_scope') or 'mmdet'
    evaluate_one_image_at_a_time(cfg)
    hooks = cfg.get('default_hooks') or {}
    hook = hooks.get('checkpoint', dict(type='CheckpointHook', interval=1))
    if hook and type_of(hook) == 'CheckpointHook' and saves_locally(hook):
        cfg.default_hooks = {**hooks, 'checkpoint': {**hook, 'type': 'mmdet.SafeCheckpointHook'}}
    for _, metric in sections([cfg.get('val_evaluator'), cfg.get('test_evaluator')]):
        if registered(metric.get('type'), (METRICS,)) is CocoMetric:
            metric['type'] = 'mmdet.FastCocoMetric'
    if cfg.get('randomness', {}).get('deterministic'):
        os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')  # torch refuses cuBLAS calls without it
    if device() == 'cpu' and cfg.get('launcher', 'none') != 'none':
        unused = cfg.get('find_unused_parameters', False)
        cfg.setdefault('model_wrapper_cfg', dict(type='CpuDistributedDataParallel', find_unused_parameters=unused))
    with config_errors(cfg.filename):
        return _runner_class(cfg.get('runner_type', Runner)).from_cfg(cfg)


def _runner_class(kind: str | type) -> type[CarefulRunner]:
    own = RUNNERS.get(kind) if isinstance(kind, str) else kind
    if not isinstance(own, type) or not issubclass(own, Runner):
        raise ValueError(f"runner_type={kind} does not extend MMEngine's Runner. Use MMDetection's own tools for it.")
    return CarefulRunner if own is Runner else type(own.__name__, (CarefulRunner, own), {})
