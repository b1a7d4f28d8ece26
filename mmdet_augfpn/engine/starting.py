"""Which checkpoint a `train` command starts from, as far as that can be told before its data is read."""

import os
from contextlib import suppress
from pathlib import Path

from mmengine import Config

from ..config import load_config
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
