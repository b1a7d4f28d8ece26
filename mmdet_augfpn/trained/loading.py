"""Builds a detector and loads all of its weights, or fails."""

import pickle
from collections import OrderedDict
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS, MODELS
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmengine.runner import CheckpointLoader
from torch import nn

from ..config import load_config
from ..config.dataset import set_num_classes
from ..config.finding import config_errors
from ..config.walking import innermost_dataset, sections
from ..engine import device
from ..engine.cpu import reuse_freed_memory


def read_checkpoint(path: str | Path) -> dict:
    """A checkpoint with the keys `state_dict` and `meta`, from a path or a URL."""
    try:
        checkpoint = CheckpointLoader.load_checkpoint(str(path), map_location='cpu')
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise ValueError(f'{path} is not a checkpoint that can be loaded safely: {str(error)[:200]}') from None
    weights = checkpoint.get('state_dict', checkpoint)
    state_dict = OrderedDict((name.removeprefix('module.'), tensor) for name, tensor in weights.items())
    state_dict._metadata = getattr(weights, '_metadata', {})  # type: ignore[attr-defined]
    return dict(state_dict=state_dict, meta=checkpoint.get('meta', {}))


def classes_of(checkpoint: dict) -> tuple[str, ...] | None:
    meta = checkpoint['meta']
    known = {key.lower(): value for key, value in (meta | (meta.get('dataset_meta') or {})).items()}
    return tuple(known['classes']) if known.get('classes') else None


def load_whole(model: nn.Module, checkpoint: dict) -> None:
    """Loads every weight, or raises. MMEngine would go on with a warning, and with random weights."""
    try:
        model.load_state_dict(checkpoint['state_dict'])
    except RuntimeError as error:
        detail = ' '.join(str(error).split())[:400]
        advice = 'After --augfpn or --data, the config that fits is the one in the work dir.'
        raise ValueError(f'The checkpoint does not fit the config. {advice} {detail}') from None


def build_detector(cfg: Config, checkpoint: dict) -> Any:
    """The model of `cfg`, on the CPU and in eval mode, with the checkpoint's weights and classes."""
    cfg, classes = load_config(cfg), classes_of(checkpoint)
    for _, section in sections(cfg.model):
        if 'checkpoint' in (section.get('init_cfg') or ()):  # no ImageNet weights are needed
            section['init_cfg'] = None
    fitted = load_config(cfg)
    if classes:
        set_num_classes(fitted, len(classes))
    try:
        model = _loaded(fitted, checkpoint)
    except ValueError:  # a head may have been trained with more outputs than there are names
        model = _loaded(cfg, checkpoint)
    if not classes:
        classes = DATASETS.build(dict(innermost_dataset(cfg.test_dataloader), lazy_init=True)).metainfo['classes']
    model.dataset_meta = (checkpoint['meta'].get('dataset_meta') or {}) | dict(classes=classes)
    return model.eval()


def _loaded(cfg: Config, checkpoint: dict) -> Any:
    init_default_scope(cfg.get('default_scope') or 'mmdet')
    with config_errors(cfg.filename):
        model = revert_sync_batchnorm(MODELS.build(deepcopy(cfg.model)))
    for name, module in model.named_children():
        if name in ('neck', 'aux_bbox_head') and hasattr(module, 'init_weights'):  # may have parts that are new
            module.init_weights()
    load_whole(model, checkpoint)
    model.cfg = cfg
    return model


def load_detector(cfg: Config | str | Path, checkpoint: str | Path) -> nn.Module:
    """As `mmdet.apis.init_detector`, but the classes are the checkpoint's and a missing weight is an error."""
    if device() == 'cpu':
        reuse_freed_memory()
    return build_detector(load_config(cfg), read_checkpoint(checkpoint)).to(device())
