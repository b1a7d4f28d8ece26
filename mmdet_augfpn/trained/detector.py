"""Builds a detector and loads all of its weights, or fails."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import DATASETS, MODELS
from mmengine import Config, DefaultScope
from mmengine.model import revert_sync_batchnorm
from torch import nn

from ..config import load_config
from ..config.dataset import set_num_classes
from ..config.finding import config_errors
from ..config.walking import drop_pretrained_weights, innermost_dataset, pipeline_of, sections
from ..engine import Checkpoint, device, read_checkpoint
from .model_config import config_for


def load_detector(
    config: Config | str | Path | None = None, checkpoint: str | Path | None = None, *, options: dict | None = None
) -> nn.Module:
    """The model of a checkpoint, ready for `mmdet.apis.inference_detector`.

    Call it as `load_detector(checkpoint)`, or as `load_detector(config, checkpoint)` if the model needs modules of
    your own. `options` are test-time settings by their dotted keys, such as {'model.test_cfg.rcnn.score_thr': 0.3}.

    Raises:
        ValueError: The config or an option contradicts the checkpoint, or a weight is missing.
    """
    if checkpoint is None and isinstance(config, str | Path):
        config, checkpoint = None, config
    if checkpoint is None:
        raise TypeError('load_detector needs the path of a checkpoint.')
    opened = read_checkpoint(checkpoint)
    return build_detector(config_for(opened, config, options), opened).to(device())


def build_detector(cfg: Config, checkpoint: Checkpoint) -> Any:
    """The model of `cfg`, on the CPU and in eval mode, with the checkpoint's weights and classes."""
    cfg = load_config(cfg)
    drop_pretrained_weights(cfg.model)
    scope = cfg.get('default_scope') or 'mmdet'
    # Inside these, the caller's default scope and random numbers stay as they are.
    with DefaultScope.overwrite_default_scope(scope), torch.random.fork_rng(devices=[]):
        model = _with_unknown_class_count(cfg, checkpoint) if checkpoint.config is None else _loaded(cfg, checkpoint)
        classes = checkpoint.classes or _classes_of_the_test_set(cfg)
    model.dataset_meta = (checkpoint.meta.get('dataset_meta') or {}) | dict(classes=classes)
    for step in pipeline_of(model.cfg, 'test'):
        step.setdefault('_scope_', scope)  # so that `inference_detector` finds it under any default scope
    return model.eval()


def _with_unknown_class_count(cfg: Config, checkpoint: Checkpoint) -> Any:
    """A head has an output for each class name, unless it was trained with more, as its config then says."""
    if checkpoint.classes:
        fitted = load_config(cfg)
        set_num_classes(fitted, len(checkpoint.classes))
        try:
            return _loaded(fitted, checkpoint)
        except ValueError:
            pass
    return _loaded(cfg, checkpoint)


def _classes_of_the_test_set(cfg: Config) -> tuple[str, ...]:
    dataset = innermost_dataset(cfg.test_dataloader) if cfg.get('test_dataloader') else {}
    if 'type' not in dataset:
        raise ValueError('Neither the checkpoint nor the config names the classes.')
    names = DATASETS.build(dict(dataset, lazy_init=True)).metainfo['classes']
    outputs = max(section.get('num_classes', 0) for _, section in sections(cfg.model))
    if 0 < outputs < len(names):  # these are the data set's default names, such as COCO's, and not the model's
        return tuple(map(str, range(outputs)))
    return names


def _loaded(cfg: Config, checkpoint: Checkpoint) -> Any:
    with config_errors(cfg.filename):
        model = revert_sync_batchnorm(MODELS.build(deepcopy(cfg.model)))
    load_whole(model, checkpoint)
    model.cfg = cfg
    return model


def load_whole(model: nn.Module, checkpoint: Checkpoint) -> None:
    """Loads every weight, or raises. MMEngine would go on with a warning, and with random weights."""
    try:
        model.load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        detail = ' '.join(str(error).split())[:400]
        raise ValueError(f'{checkpoint.name} does not fit the config. {detail}') from None
