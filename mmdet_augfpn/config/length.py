"""Changes how long a config trains, and on how many images a step, and keeps the rest in proportion."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from mmengine import Config

from .finding import STOCK, load_config
from .walking import sections, type_of

_POSITIONS = ('begin', 'end', 'T_max', 'total_steps', 'step_size')
"""The settings of a scheduler that are in epochs or steps."""
_LOOPS_BY_EPOCH = dict(EpochBasedTrainLoop=True, TimedTrainLoop=True, IterBasedTrainLoop=False)
_EPOCHS_IN_HOOKS = {'switch_epoch', 'num_last_epochs'}
_ADAPTIVE = ('Adam', 'Muon', 'RMSprop', 'Lion', 'Adagrad')


def counts_epochs(cfg: Config) -> bool:
    """Whether its length is in epochs, and not in steps."""
    loop = cfg.get('train_cfg')
    if not loop:
        raise ValueError('This config has no train_cfg, so it does not train.')
    if 'by_epoch' in loop:
        return loop['by_epoch']
    if type_of(loop) not in _LOOPS_BY_EPOCH:
        raise ValueError(
            f'Only {type_of(loop)} knows what its length means. Set it with --cfg-options train_cfg.KEY=N.'
        )
    return _LOOPS_BY_EPOCH[type_of(loop)]


def with_length(cfg: Config, length: int, held: Collection[str] = ()) -> Config:
    """A copy of `cfg` that runs for `length` of its own epochs or steps, with every stage of its schedule scaled.

    The dotted keys in `held` were set for that length already, and stay.
    """
    cfg = load_config(cfg)
    by_epoch, loop = counts_epochs(cfg), cfg.train_cfg
    unit = 'max_epochs' if by_epoch else 'max_iters'
    factor, loop[unit] = length / loop[unit], length

    if cfg.get('param_scheduler'):
        for path, stage in sections(cfg.param_scheduler, 'param_scheduler'):
            if not (is_warmup(stage) and not stage.get('by_epoch', True)):  # a warm-up in steps keeps its length
                scale_stage(stage, factor, stage.keys() - _free_keys(stage, path, held))
        cfg.param_scheduler = _without_empty_stages(cfg.param_scheduler)
    free = _free_keys(loop, 'train_cfg', held)
    for key in {'val_interval', 'val_begin'} & free:
        loop[key] = _scaled(loop[key], min(factor, 1))
    if 'dynamic_intervals' in free and loop.dynamic_intervals:
        loop.dynamic_intervals = [(_scaled(start, factor), interval) for start, interval in loop.dynamic_intervals]
    for path, hook in sections(cfg.get('custom_hooks'), 'custom_hooks'):
        hook.update({key: round(hook[key] * factor) for key in _free_keys(hook, path, held) & _EPOCHS_IN_HOOKS})
    hooks = cfg.get('default_hooks') or {}
    saving = hooks.get('checkpoint') or {}
    if 'interval' in _free_keys(saving, 'default_hooks.checkpoint', held) and saving['interval'] > 0:
        saving['interval'] = _scaled(saving['interval'], min(factor, 1))
    cfg.default_hooks = {'warmup': dict(type='mmdet.FitWarmupHook'), **hooks}
    return cfg


def _free_keys(section: dict, path: str, held: Collection[str]) -> set[str]:
    """Those that are not held, themselves or with all of a section above them."""
    return {key for key in section if not any(f'{path}.{key}.'.startswith(f'{one}.') for one in held)}


def _scaled(position: float, factor: float) -> int:
    """Only the start stays at the start."""
    return max(1, round(position * factor)) if position else 0


def _without_empty_stages(schedule: Any) -> Any:
    """A stage that no longer lasts an epoch is left out."""
    if isinstance(schedule, dict) and 'type' not in schedule:  # one for each optimiser
        return {name: _without_empty_stages(own) for name, own in schedule.items()}
    stages = [schedule] if isinstance(schedule, dict) else schedule
    return [stage for stage in stages if stage.get('begin', 0) < stage.get('end', math.inf)]


def scale_stage(stage: dict, factor: float, kept: Collection[str] = ()) -> None:
    """Moves a scheduler's positions, in place, except the `kept` ones."""
    spans_the_stage = 'end' in stage and stage.get('T_max') == stage['end'] - stage.get('begin', 0)
    has_own_ends = 'T_max' in stage and 'end' in stage and ('begin' in kept or 'end' in kept)
    stage.update({key: _scaled(stage[key], factor) for key in _POSITIONS if stage.get(key) and key not in kept})
    if (spans_the_stage or has_own_ends) and 'T_max' not in kept:
        length = stage['end'] - stage.get('begin', 0)
        is_cyclic = has_own_ends and 2 * stage['T_max'] < length
        if not is_cyclic:  # or the cosine would end early, or turn up again
            stage['T_max'] = length
    if 'milestones' in stage and 'milestones' not in kept:
        stage['milestones'] = [_scaled(milestone, factor) for milestone in stage['milestones']]


def is_warmup(stage: dict) -> bool:
    is_ramp = any(word in type_of(stage) for word in ('Linear', 'Constant', 'Warmup'))
    return is_ramp and rises_from_the_start(stage)


def rises_from_the_start(ramp: dict) -> bool:
    return not ramp.get('begin') and ramp.get('start_factor', 0) < ramp.get('end_factor', 1)


def with_batch_size(cfg: Config, batch_size: int, held: Collection[str] = ()) -> Config:
    """A copy of `cfg` with that many images a step on each rank, which sees as many images in all.

    The learning rate follows the batch: in proportion for SGD, and by its square root for Adam and its kin.
    `held` is as in `with_length`, and may name that rate.
    """
    if batch_size < 1:
        raise ValueError(f'--batch-size must be at least 1, not {batch_size}.')
    cfg = load_config(cfg)
    growth = batch_size / cfg.train_dataloader.get('batch_size', 1)
    cfg.train_dataloader.batch_size = batch_size
    if 'batch_size' in cfg.train_dataloader.get('sampler', {}):
        cfg.train_dataloader.sampler.batch_size = batch_size
    if not any(key.endswith('optimizer.lr') for key in held):
        _scale_learning_rate(cfg, growth)
    if counts_epochs(cfg) or 'train_cfg.max_iters' in held:
        return cfg
    return with_length(cfg, _scaled(cfg.train_cfg.max_iters, 1 / growth), held)


def has_users_rate(cfg: Config) -> bool:
    """Whether it extends a zoo config, which scales its own `base_lr` to the batch, and has another rate."""
    own_rate = (cfg.get('auto_scale_lr') or {}).get('base_lr')
    return own_rate not in (None, cfg.optim_wrapper.get('optimizer', {}).get('lr'))


def _scale_learning_rate(cfg: Config, growth: float) -> None:
    scaling = cfg.get('auto_scale_lr') or {}
    if has_users_rate(cfg):
        scaling['enable'] = False
    if scaling.get('enable'):  # the runner does it
        return
    is_stock = Path(cfg.filename or '').is_relative_to(STOCK)
    loss_is_a_sum = any(type_of(part) == 'YOLOv5CrossGridHead' for _, part in sections(cfg.model))
    for _, wrapper in sections(cfg.optim_wrapper):
        optimiser = wrapper.get('optimizer')
        if not optimiser or 'lr' not in optimiser:
            continue
        if any(word in type_of(optimiser) for word in _ADAPTIVE):
            optimiser['lr'] *= math.sqrt(growth)
        elif is_stock and 'base_batch_size' in scaling:  # its rate is that of a batch over several GPUs
            scaling['enable'] = True
        elif not loss_is_a_sum:
            optimiser['lr'] *= growth
