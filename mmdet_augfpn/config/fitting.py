"""Lets a recipe take settings from the data that it is given.

A recipe's `fit_to_data.settings` names those settings, each with the value that the recipe gives it without data. A
setting that has another value is the user's, and stays. `recipe_rules.py` chooses the values.
"""

from collections.abc import Collection
from copy import copy
from typing import Any

from mmengine import Config

from ..data.statistics import read_statistics
from .finding import load_config
from .input_fit import resize_scales
from .recipe_rules import RULES, Facts
from .walking import differing_keys, sections, type_of, value_at

KEYS = dict(
    anchor_ratios=(
        'model.rpn_head.anchor_generator.ratios',
        'model.train_cfg.rpn.assigner.prior_generator.ratios',
    ),
    anchor_scales=(
        'model.rpn_head.anchor_generator.scales',
        'model.train_cfg.rpn.assigner.prior_generator.scales',
    ),
    size_rule=('model.roi_head.bbox_roi_extractor.finest_scale',),
    proposals=('model.train_cfg.rpn_proposal.max_per_img', 'model.test_cfg.rpn.max_per_img'),
    candidates=('model.train_cfg.rpn_proposal.nms_pre', 'model.test_cfg.rpn.nms_pre'),
    sampled_rois=('model.train_cfg.rcnn.sampler.num',),
    class_loss_weight=('model.roi_head.bbox_head.loss_cls.loss_weight',),
    epochs=('train_cfg.max_epochs',),
    val_interval=('train_cfg.val_interval',),
)
"""Where each setting but the sizes of the input and the crop stands in a config."""

BOUND_TO_WEIGHTS = ('input_size', 'anchor_ratios', 'anchor_scales', 'size_rule')
"""With another value, trained weights detect something else."""


def keys_of(cfg: Any) -> dict[str, tuple[str, ...]]:
    """Where each setting stands in `cfg`, in the order in which they are chosen. The first key leads the others."""
    loaders = [name for name in ('train_dataloader', 'val_dataloader', 'test_dataloader') if cfg.get(name)]
    sizes = [_size_key(cfg[name], name) for name in loaders]
    steps = sections(cfg.get('train_dataloader'), 'train_dataloader')
    crops = tuple(f'{path}.crop_size' for path, step in steps if type_of(step) == 'ObjectCrop')
    found = dict(input_size=tuple(sizes) if all(sizes) else (), crop_size=crops)
    return {name: keys for name, keys in found.items() if keys} | KEYS


def _size_key(loader: dict, name: str) -> str:
    """Of the first step that resizes to one size; '' if there is none."""
    steps = (path for path, step in sections(loader, name) if step.get('scale') and len(resize_scales(step)) == 1)
    return next((f'{path}.scale' for path in steps), '')


def fit_recipe(cfg: Config, annotations: str) -> list[str]:
    """Fits `cfg`, in place, to a canonical training file. Returns a line for each setting that it has."""
    if not _settings(cfg) or not len((statistics := read_statistics(annotations)).sizes):
        return []
    if unknown := [key for key in cfg.fit_to_data.get('held', ()) if value_at(cfg, key) is None]:
        raise ValueError(f'fit_to_data.held names {unknown[0]}, which the config does not have.')
    facts = Facts(statistics, cfg.fit_to_data, {})
    lines = []
    for name, keys in keys_of(cfg).items():
        if name in _settings(cfg) and value_at(cfg, keys[0]) is not None:
            is_open = keys[0] in _open_keys(cfg, name)
            facts.chosen[name] = value = RULES[name](facts) if is_open else value_at(cfg, keys[0])
            _set(cfg, name, value, is_open)
            lines.append(_line(name, value) + ('' if is_open else ' (as set)'))
    return lines


def hold_settings(cfg: Config, names: Collection[str], keys: Collection[str] = ()) -> Config:
    """A copy of `cfg` in which the settings with these `names` or dotted `keys` are the user's, as they stand."""
    cfg = load_config(cfg)
    for name in _settings(cfg):
        own = [key for key in keys_of(cfg).get(name, ()) if key in keys or name in names]
        own = [key for key in own if value_at(cfg, key) is not None]
        cfg.fit_to_data['held'] = sorted({*cfg.fit_to_data.get('held', ()), *own})
    return cfg


def with_fit_of(cfg: Config, trained: dict, names: Collection[str] = tuple(RULES)) -> Config:
    """A copy of `cfg` whose open settings are as in the config of a `trained` model, however the data has changed."""
    cfg, theirs = load_config(cfg), keys_of(trained)
    for name in _settings(cfg).keys() & _settings(trained).keys() & keys_of(cfg).keys() & theirs.keys() & set(names):
        values = {key: value_at(trained, _counterpart(key, theirs[name])) for key in _open_keys(cfg, name)}
        cfg.merge_from_dict({key: value for key, value in values.items() if value is not None})
        if keys_of(cfg)[name][0] in values:
            cfg.fit_to_data.settings[name] = _settings(trained)[name]
    return cfg


def _counterpart(key: str, others: tuple[str, ...]) -> str:
    """Among another config's keys of the same setting. There, a pipeline's step may have another place."""
    in_the_same_loader = (other for other in others if other.partition('.')[0] == key.partition('.')[0])
    return key if key in others else next(in_the_same_loader, others[0])


def differing_settings(cfg: Config, other: Config) -> list[str]:
    """A line for each fitted setting of `cfg` that has another value in `other`."""
    keys = {name: keys[0] for name, keys in keys_of(cfg).items() if name in _settings(cfg)}
    values = {name: (value_at(cfg, key), value_at(other, key)) for name, key in keys.items()}
    return [_line(name, own) for name, (own, theirs) in values.items() if differing_keys(own, theirs)]


def _line(name: str, value: object) -> str:
    return f'{name.replace("_", " ")}: {value}'


def _settings(cfg: Any) -> dict:
    return (cfg.get('fit_to_data') or {}).get('settings') or {}


def _open_keys(cfg: Config, name: str) -> list[str]:
    keys = [key for key in keys_of(cfg)[name] if key not in cfg.fit_to_data.get('held', ())]
    return [key for key in keys if not differing_keys(value_at(cfg, key), _settings(cfg)[name])]


def _set(cfg: Config, name: str, value: object, stays_open: bool) -> None:
    """A fitted setting stays open, so that a run's stored config fits itself to other data in turn."""
    for key in _open_keys(cfg, name):
        section, _, last = key.rpartition('.')
        value_at(cfg, section)[last] = copy(value)
    if stays_open:
        cfg.fit_to_data.settings[name] = value
