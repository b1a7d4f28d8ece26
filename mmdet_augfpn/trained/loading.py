"""Builds a detector and loads all of its weights, or fails."""

import pickle
from collections import OrderedDict
from pathlib import Path

from mmdet.registry import DATASETS, MODELS
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmengine.runner import CheckpointLoader
from torch import nn

from ..config import device, load_config
from ..config.dataset import set_num_classes
from ..config.loading import innermost_dataset, sections
from ..runtime.cpu import reuse_freed_memory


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


def build_detector(cfg: Config, checkpoint: dict) -> nn.Module:
    """The model of `cfg`, on the CPU and in eval mode, with the checkpoint's weights and classes."""
    cfg = load_config(cfg)
    if classes := classes_of(checkpoint):
        set_num_classes(cfg, len(classes))
    for _, section in sections(cfg.model):
        if 'checkpoint' in (section.get('init_cfg') or ()):  # no ImageNet weights are needed
            section['init_cfg'] = None
    init_default_scope(cfg.get('default_scope') or 'mmdet')
    model = revert_sync_batchnorm(MODELS.build(cfg.model))
    for name, module in model.named_children():
        if name in ('neck', 'aux_bbox_head') and hasattr(module, 'init_weights'):  # may have parts that are new
            module.init_weights()
    try:
        model.load_state_dict(checkpoint['state_dict'])
    except RuntimeError as error:
        raise ValueError(f'The checkpoint does not fit the config {cfg.filename}. {str(error)[:500]}') from None
    if not classes:
        classes = DATASETS.build(dict(innermost_dataset(cfg.test_dataloader), lazy_init=True)).metainfo['classes']
    model.cfg, model.dataset_meta = (
        cfg,
        (checkpoint['meta'].get('dataset_meta') or {}) | dict(classes=classes),
    )
    return model.eval()


def load_detector(cfg: Config | str | Path, checkpoint: str | Path) -> nn.Module:
    """As `mmdet.apis.init_detector`, but the classes are the checkpoint's and a missing weight is an error."""
    if device() == 'cpu':
        reuse_freed_memory()
    return build_detector(load_config(cfg), read_checkpoint(checkpoint)).to(device())
