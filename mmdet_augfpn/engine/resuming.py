"""Goes on with a run from its checkpoint, under a config that may have grown longer."""

import math
from collections.abc import Collection

from mmengine import Config
from mmengine.hooks import Hook
from mmengine.optim import OptimWrapperDict
from mmengine.runner import EpochBasedTrainLoop, Runner

from ..config import load_config
from ..config.dataset import data_source, source_to_follow, use_dataset
from ..config.meaning import contradictions
from ..config.walking import differing_keys, leaves
from ..data.fingerprints import sample_of
from .checkpoint_file import Checkpoint
from .same_run import MIXED_PRECISION
from .schedule import Length, fast_forward, stretched
from .time_limit import minutes_of


def refuse_another_run(checkpoint: Checkpoint, cfg: Config, classes: tuple[str, ...] | None) -> None:
    """Raises unless training under `cfg`, on data with these `classes`, can go on from the checkpoint."""
    start_anew = f'To start a new run from its weights, leave out --resume and set load_from={checkpoint.name}.'
    if not {'epoch', 'iter'} <= checkpoint.meta.keys() or 'message_hub' not in checkpoint.content:
        raise ValueError(f'{checkpoint.name} holds weights, but no run to resume. {start_anew}')
    if classes and checkpoint.classes and classes != checkpoint.classes:
        raise ValueError(
            f'The classes have changed: {checkpoint.name} has {checkpoint.classes!s:.300}, '
            f'and the data has {classes!s:.300}. To go on with the former, name them with --classes. {start_anew}'
        )
    if stored := checkpoint.config:
        found = [str(one) for one in contradictions(cfg, stored) if one.key.startswith('model')]
        optimisers = differing_keys(cfg.to_dict()['optim_wrapper'], stored.get('optim_wrapper'), 'optim_wrapper')
        found += [f'{key} has changed' for key in optimisers if key.endswith('optimizer.type')]
        if found:
            raise ValueError(f'This is not the run of {checkpoint.name}: {"; ".join(found[:5])}. {start_anew}')


def refuse_unasked_shortening(checkpoint: Checkpoint, cfg: Config, options: Collection[str]) -> None:
    """The likeliest cause is an option that was given when the run began, and forgotten now."""
    before = (checkpoint.config or {}).get('train_cfg') or {}
    if (minutes := minutes_of(checkpoint.config or {})) and not minutes_of(cfg) and 'train_cfg.minutes' not in options:
        raise ValueError(f'The run of {checkpoint.name} goes by the clock. Add --minutes {minutes:g}.')
    for unit in ('max_epochs', 'max_iters'):
        key, length = f'train_cfg.{unit}', cfg.train_cfg.get(unit)
        if length and length < (before.get(unit) or 0) and key not in options:
            raise ValueError(
                f'The run of {checkpoint.name} has {unit}={before[unit]}, and this config only {length}. '
                f'Say which you mean with --cfg-options {key}=N.'
            )


def with_epochs_for_its_minutes(cfg: Config, checkpoint: Checkpoint) -> Config:
    """A timed run's epochs are shares of its time. Given more minutes in all, it gets more of them."""
    stored = checkpoint.config or {}
    if not (minutes := minutes_of(cfg)) or not (before := minutes_of(stored)):
        return cfg
    epochs = math.ceil(stored['train_cfg']['max_epochs'] * (minutes / before))
    return load_config(cfg, {'train_cfg.max_epochs': max(epochs, cfg.train_cfg.max_epochs)})


def with_the_same_split(cfg: Config, checkpoint: Checkpoint) -> Config:
    """Drawn anew from more images, a seeded validation split would hold some that the run has trained on.

    The run also remembers the images that it was trained on, and that the data does not have.
    """
    if (source := source_to_follow(cfg)) is None:
        return cfg
    seen, own = checkpoint.images_seen, (data_source(cfg) or {}).get('trained_images', '')
    is_split_anew = source.get('held_out') and seen.get('held_out') not in (None, source['held_out'])
    knows_other_images = sample_of(own, seen.get('trained_images', '')) != own
    return use_dataset(cfg, **source | seen) if is_split_anew or knows_other_images else cfg


def keep_lr_scaling(cfg: Config, checkpoint: Checkpoint) -> None:
    """An unchanged rate stays scaled as the run began: by a flag that is not repeated, or before the zoo scaled."""
    stored = checkpoint.config or {}
    began, key = stored.get('auto_scale_lr') or {}, 'optimizer.lr'
    is_same_rate = leaves(stored.get('optim_wrapper')).get(key) == leaves(cfg.optim_wrapper).get(key)
    was_scaled_by_default = began.get('enable') and began.get('base_lr')
    if cfg.get('auto_scale_lr') and is_same_rate and not was_scaled_by_default:
        cfg.auto_scale_lr.enable = bool(began.get('enable'))


class ResumeHook(Hook):
    """Lays the schedule out again if the run's length or rates have changed. If not, MMEngine restores it as it was.

    Made once the runner has its data, and before it has its schedulers.
    """

    priority = 'HIGH'

    def __init__(self, runner: Runner, checkpoint: Checkpoint) -> None:
        cfg, stored = runner.cfg.to_dict(), checkpoint.config or {}
        log = checkpoint.content['message_hub'].get('runtime_info', {})
        length = Length(runner.max_epochs, runner.max_iters)
        previous = Length(log.get('max_epochs', length.epochs), log.get('max_iters', length.steps))
        is_rewritten = bool(stored and differing_keys(cfg.get('param_scheduler'), stored.get('param_scheduler')))
        self.planned = length if is_rewritten else Length(*checkpoint.stamp.get('planned', previous))
        runner.param_schedulers = stretched(runner.param_schedulers, self.planned, length)

        has_state = 'optimizer' in checkpoint.content and 'param_schedulers' in checkpoint.content
        has_new_rates = bool(stored) and _rates(cfg) != _rates(stored)
        self.is_laid_out_again = length != previous or is_rewritten or has_new_rates or not has_state
        self.fresh_groups: list[dict] = []

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if self.is_laid_out_again:
            self.fresh_groups = [dict(group) for group in _parameter_groups(runner)]
            checkpoint.pop('param_schedulers', None)
            if isinstance(runner.train_loop, EpochBasedTrainLoop):
                checkpoint['meta']['iter'] = checkpoint['meta']['epoch'] * runner.max_iters // runner.max_epochs

    def before_train(self, runner: Runner) -> None:
        is_over = runner.epoch >= runner.max_epochs if minutes_of(runner.cfg) else runner.iter >= runner.max_iters
        if is_over:
            flag = '--minutes' if minutes_of(runner.cfg) else '--epochs'
            runner.logger.info(f'This run is at its end. To train on, raise its length, as with {flag}.')
        elif self.is_laid_out_again:
            for group, fresh in zip(_parameter_groups(runner), self.fresh_groups):
                group.update(fresh)
            fast_forward(runner)
            runner.logger.info(f'Laid the schedule out for {runner.max_iters} steps, of which {runner.iter} are done.')


def _rates(cfg: dict) -> dict:
    """All that decides the optimiser's settings before any schedule. Mixed precision does not."""
    settings = leaves({key: cfg.get(key) for key in ('optim_wrapper', 'auto_scale_lr')})
    ignored = (*MIXED_PRECISION, 'auto_scale_lr.base_lr')
    return {key: value for key, value in settings.items() if key not in ignored and not key.endswith('_scope_')}


def _parameter_groups(runner: Runner) -> list[dict]:
    wrapper = runner.optim_wrapper
    wrappers = wrapper.values() if isinstance(wrapper, OptimWrapperDict) else [wrapper]
    return [group for one in wrappers for group in one.param_groups]
