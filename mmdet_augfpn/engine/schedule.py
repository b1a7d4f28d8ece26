"""Fits the learning rate and its schedule to the batch and the length that a run really has."""

from copy import deepcopy
from typing import Any, NamedTuple

from mmdet.registry import HOOKS
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.optim import ConstantLR, LinearLR
from mmengine.runner import Runner

from ..config.length import has_users_rate, is_warmup, rises_from_the_start, scale_stage
from ..config.walking import sections


class Length(NamedTuple):
    epochs: int
    steps: int


def choose_lr_scaling(cfg: Config, asked: bool) -> None:
    """The zoo scales its own learning rate, `base_lr`, to the batch. One that the user set is used as it is."""
    scaling = cfg.get('auto_scale_lr') or {}
    if asked:
        if 'base_batch_size' not in scaling:
            raise ValueError('--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.')
        scaling.update(enable=True, base_lr=None)
    elif has_users_rate(cfg):
        scaling['enable'] = False


@HOOKS.register_module()
class FitWarmupHook(Hook):
    """Shortens a warm-up that would take more than `max_share` of the run, as COCO's 500 steps do on small data."""

    priority = 'VERY_HIGH'

    def __init__(self, max_share: float = 0.1) -> None:
        self.max_share = max_share

    def before_train(self, runner: Runner) -> None:
        steps = max(2, round(self.max_share * runner.max_iters))  # the second step is the first at the full rate
        for scheduler in _warmups(runner):
            is_fresh = scheduler.last_step == 0  # and not restored part of the way up
            if is_fresh and scheduler.end > steps:
                runner.logger.info(f'The warm-up takes {steps} steps instead of {scheduler.end}, to fit this run.')
                scheduler.end, scheduler.total_iters = steps, steps - 1


def warmup_steps(runner: Runner) -> int:
    return max((scheduler.end for scheduler in _warmups(runner)), default=0)


def _warmups(runner: Runner) -> list:
    ramps = [one for one in built_schedulers(runner) if isinstance(one, LinearLR | ConstantLR) and not one.by_epoch]
    return [ramp for ramp in ramps if rises_from_the_start(vars(ramp))]


def stretched(schedulers: Any, planned: Length, length: Length) -> Any:
    """The config of a schedule that was `planned` for a shorter run, with its decay moved out to cover `length`."""
    schedulers = deepcopy(schedulers)
    decays = [section for _, section in sections(schedulers) if 'type' in section and not is_warmup(section)]
    for by_epoch, old, new in ((True, planned.epochs, length.epochs), (False, planned.steps, length.steps)):
        own = [section for section in decays if section.get('by_epoch', True) == by_epoch]
        factor = new / max([old, *map(_last_position, own)])
        if factor > 1:
            for section in own:
                scale_stage(section, factor)
    return schedulers


def _last_position(section: dict) -> int:
    return max(section.get('end') or 0, section.get('T_max') or 0, *section.get('milestones', [0]))


def fast_forward(runner: Runner) -> None:
    """Takes new schedulers to where the run stands, in the order in which training would have stepped them."""
    schedulers = [one for one in built_schedulers(runner) if not getattr(one, 'need_val_args', False)]
    for step in range(1, runner.iter + 1):
        for scheduler in schedulers:
            if not scheduler.by_epoch:
                scheduler.step()
        epoch, rest = divmod(step, len(runner.train_dataloader))
        if not rest and epoch <= runner.epoch:
            for scheduler in schedulers:
                if scheduler.by_epoch:
                    scheduler.step()


def built_schedulers(runner: Runner) -> list:
    built = runner.param_schedulers or []
    return [one for own in built.values() for one in own] if isinstance(built, dict) else built
