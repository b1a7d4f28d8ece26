"""Which checkpoint a `train` command starts from, and what a recipe takes over from it."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from mmengine import Config, print_log

from ..config import load_config
from ..config.fitting import BOUND_TO_WEIGHTS, differing_settings, with_fit_of
from ..config.walking import innermost_dataset, value_at
from .checkpoint_file import Checkpoint, read_checkpoint
from .folder import RunFolder
from .placing import default_folder
from .same_run import data_place


def starting_checkpoint(
    cfg: Config, options: dict, work_dir: str | Path | None, resume: bool | str, data: str | Path | None
) -> Checkpoint | None:
    """The one that is named, or the latest on the folder `data`, or `load_from`. Only local files count."""
    cfg = load_config(cfg, {key: options[key] for key in ('work_dir', 'resume', 'load_from') if key in options})
    if isinstance(resume, str):
        return _read(resume)
    if resume or (cfg.get('resume') and not cfg.get('load_from')):
        folder = RunFolder.of(cfg, work_dir or default_folder(cfg))
        folders = [folder] if work_dir else folder.existing_siblings()
        runs = [run for one in folders if (run := _read(one.latest_checkpoint()))]
        if runs := [run for run in runs if work_dir or not data or _was_trained_on(run, data)]:
            return max(runs, key=lambda run: os.path.getmtime(run.name))
    return _read(cfg.get('load_from'))


def fitted_as_its_start(cfg: Config, start: Checkpoint) -> Config:
    """Training on from `load_from` with the same classes keeps the fitted settings that its weights depend on."""
    if not cfg.get('fit_to_data') or not start.classes:
        return cfg
    classes = tuple(value_at(innermost_dataset(cfg.train_dataloader), 'metainfo.classes') or ())
    if set(classes) != set(start.classes):
        return cfg
    if classes != start.classes:
        message = f'{start.name} has the classes in the order {start.classes!s:.300}, so it starts with them mixed up.'
        print_log(f'{message} --classes sets the order.', 'current', logging.WARNING)
    kept = with_fit_of(cfg, start.config or {}, BOUND_TO_WEIGHTS)
    if kept.train_dataloader != cfg.train_dataloader:  # the crop was fitted to another input size
        kept = with_fit_of(kept, start.config or {}, ['crop_size'])
    if lines := differing_settings(kept, cfg):
        print_log('\n  '.join([f'In place of those, the weights of {start.name} keep:', *lines]), 'current')
    return kept


def config_of_the_run(work_dir: str | Path | None, resume: bool | str) -> Path | None:
    """The config that is stored in the folder which the user has asked to resume."""
    return RunFolder(Path(work_dir).expanduser(), {}).stored_config if work_dir and resume else None


def _read(path: str | Path | None) -> Checkpoint | None:
    with suppress(ValueError):  # the run itself says what is wrong with a file that it needs
        return read_checkpoint(path) if path and os.path.isfile(path) else None
    return None


def _was_trained_on(run: Checkpoint, data: str | Path) -> bool:
    """Data that is no longer where it was may have moved to `data`."""
    if not run.config or not run.config.get('train_dataloader'):
        return False
    folder, _ = data_place(run.config)
    return not os.path.exists(folder) or os.path.samefile(folder, data)
