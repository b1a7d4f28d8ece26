"""One training run, from finding its folder to its last checkpoint."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TypeVar

from mmengine import Config, print_log
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..config import load_config
from ..config.finding import config_errors
from ..config.fitting import differing_settings, with_fit_of
from ..config.inference_settings import describe_test_settings
from ..config.registered import own_types
from ..config.walking import drop_pretrained_weights, type_of
from .best import BestHook
from .checkpoint_file import FORMAT, read_checkpoint
from .data_checks import check_data_is_there, refuse_existing_results, training_set
from .devices import join_ranks, with_amp_where_faster
from .folder import RunFolder
from .placing import Place, take_place
from .resuming import (
    ResumeHook,
    keep_lr_scaling,
    refuse_another_run,
    refuse_unasked_shortening,
    with_epochs_for_its_minutes,
    with_the_same_split,
)
from .runner import CarefulRunner, build_runner
from .same_run import other_settings
from .schedule import choose_lr_scaling

T = TypeVar('T')


class Origin(NamedTuple):
    as_written: Config
    options: Collection[str]
    """The keys that were set on the command line."""


class _RunHook(Hook):
    """Stores the config once training really starts, and stamps each checkpoint."""

    def __init__(self, folder: RunFolder, config_file: Path, stamp: dict) -> None:
        self.folder, self.config_file, self.stamp = folder, config_file, stamp

    def before_train(self, runner: Runner) -> None:
        if is_main_process():
            self.folder.begin(runner.cfg, self.config_file)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint['meta']['augfpn'] = self.stamp


def train(
    cfg: Config,
    work_dir: str | Path | None = None,
    resume: bool | str = False,
    *,
    scale_lr: bool = False,
    origin: Origin | None = None,
    hooks: Sequence[Hook] = (),
) -> Runner:
    """Trains in a folder that no other run has, or goes on with a run. Returns the runner, with its `work_dir`.

    Args:
        work_dir: Refused if another run has it. By default the config's, or a numbered sibling of that.
        resume: True for the latest checkpoint of this run, if there is one; or the path of a checkpoint.
        scale_lr: Scale the learning rate to the batch, whatever the config says.
        origin: What `cfg` was made from, if options or data have changed it.
    """
    cfg = load_config(cfg)
    if not resume and cfg.get('resume'):  # MMEngine's way to say it
        resume, cfg.load_from = cfg.get('load_from') or True, None
    check_data_is_there(cfg, 'train')
    join_ranks(cfg)
    with ExitStack() as locks:
        place = _decided_by_rank_zero(lambda: take_place(cfg, work_dir, resume, locks))
        if is_main_process():
            print(_announcement(place, resume), flush=True)
        cfg.work_dir, cfg.resume = str(place.folder.path), False
        runner = _ready_runner(cfg, place, scale_lr, origin or Origin(cfg, ()))
        locks.callback(runner.close_log)
        for hook in hooks:
            runner.register_hook(hook)
        runner.train()
    return runner


def _announcement(place: Place, resume: bool | str) -> str:
    if place.resume_from:
        return f'Resuming from {place.resume_from}, in {place.folder.path}.'
    if resume:
        return f'There is no checkpoint of this model and data to resume, so training begins, in {place.folder.path}.'
    return f'Training in {place.folder.path}.'


def _ready_runner(cfg: Config, place: Place, scale_lr: bool, origin: Origin) -> CarefulRunner:
    checkpoint = read_checkpoint(place.resume_from) if place.resume_from else None
    written = describe_test_settings(origin.as_written)
    choose_lr_scaling(cfg, scale_lr)
    if checkpoint:
        refitted = with_the_same_split(cfg, checkpoint)
        cfg = with_fit_of(refitted, checkpoint.config or {})
        if kept := differing_settings(cfg, refitted):
            print_log('\n  '.join(['In place of those, the run keeps:', *kept]), 'current')
        cfg = with_epochs_for_its_minutes(cfg, checkpoint)
        refuse_unasked_shortening(checkpoint, cfg, origin.options)
        if not scale_lr:
            keep_lr_scaling(cfg, checkpoint)
    live = load_config(with_amp_where_faster(cfg))  # not in `cfg`, which may go on on another device
    if type_of(live.optim_wrapper) != type_of(cfg.optim_wrapper):
        print_log('Training in mixed precision, which is faster on this device. --no-amp switches it off.', 'current')
    if checkpoint:
        live.resume, live.load_from = True, checkpoint.name
        drop_pretrained_weights(live.model)
    else:
        refuse_existing_results(cfg.get('val_evaluator'))

    runner = build_runner(live)
    runner.cfg = cfg  # what is stored says how to train, and not that this sitting resumes
    with config_errors(cfg.filename):
        classes = getattr(training_set(runner), 'metainfo', {}).get('classes')
        runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    planned = runner.max_epochs, runner.max_iters
    if checkpoint:
        refuse_another_run(checkpoint, cfg, tuple(classes) if isinstance(classes, list | tuple) else None)
        if checkpoint.config and (changed := other_settings(cfg.to_dict() | dict(resume=True), checkpoint.config)):
            runner.logger.warning(f'The run goes on with another {", ".join(changed)}.')
        resume_hook = ResumeHook(runner, checkpoint)
        runner.register_hook(resume_hook)
        runner.opened, planned = checkpoint, resume_hook.planned

    earlier_text = checkpoint.meta.get('cfg') if checkpoint else None
    config_file = place.folder.config_file(Path(cfg.filename or 'config.py'), earlier_text)
    stamp = dict(format=FORMAT, written=written, planned=list(planned), own_types=own_types(cfg))
    runner.register_hook(_RunHook(place.folder, config_file, stamp))
    runner.register_hook(BestHook(place.folder, stamp, is_resumed=checkpoint is not None))
    return runner


def _decided_by_rank_zero(decide: Callable[[], T]) -> T:
    """Every rank gets its result, or raises its refusal."""
    outcome: list = [None]
    if is_main_process():
        try:
            outcome = [decide()]
        except (ValueError, OSError) as error:
            outcome = [error]
    broadcast_object_list(outcome)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]
