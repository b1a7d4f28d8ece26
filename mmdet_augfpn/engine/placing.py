"""Finds the folder that a `train` command means, and the checkpoint that it goes on from."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from mmengine import Config

from ..config.text import parse_config_text
from ..config.walking import differing_keys
from .checkpoint_file import read_checkpoint
from .folder import RunFolder
from .same_run import data_place, is_same_model_and_data, other_settings


class Place(NamedTuple):
    folder: RunFolder
    resume_from: str | None


def take_place(cfg: Config, work_dir: str | Path | None, resume: bool | str, locks: ExitStack) -> Place:
    """Locks the folder until `locks` closes.

    Args:
        work_dir: The folder that the user named. Without it, the config's or the default, or a sibling of that.
        resume: True for the latest checkpoint of the run meant, or the path of one.
    """
    folder = RunFolder.of(cfg, work_dir or default_folder(cfg))
    if isinstance(resume, str):
        own = folder if work_dir else RunFolder.of(cfg, Path(resume).parent)
        if _is_latest(resume, own) and (work_dir or _holds_this_run(own, cfg)):
            locks.enter_context(own.locked())
            return Place(own, resume)
    elif resume and (meant := folder if work_dir else _run_meant(cfg, folder)):
        locks.enter_context(meant.locked())
        latest = meant.latest_checkpoint()
        if not latest and (meant.path / 'last_checkpoint').exists():
            raise FileNotFoundError(f'The checkpoints of the run in {meant.path} are gone. Name another --work-dir.')
        return Place(meant, str(latest) if latest else None)
    folder = _claim(folder, locks) if work_dir else _claim_first_free(folder, locks)
    return Place(folder, resume if isinstance(resume, str) else None)


def default_folder(cfg: Config) -> str | Path:
    return cfg.get('work_dir') or Path('work_dirs', Path(cfg.filename or 'run').stem)


def _is_latest(checkpoint: str, folder: RunFolder) -> bool:
    """From an earlier checkpoint the run would write over its later ones, so that is a new run."""
    return os.path.realpath(checkpoint) == os.path.realpath(folder.latest_checkpoint() or '')


def _holds_this_run(folder: RunFolder, cfg: Config) -> bool:
    """And not just a copy of its checkpoint, or the run from which this one is to branch off."""
    if not (folder.path / 'last_checkpoint').exists():
        return False
    named = [cfg.work_dir, Path(cfg.filename or '').parent] if cfg.get('work_dir') else [folder.path]
    given, stored = cfg.to_dict() | dict(resume=True), _settings_of(folder)
    is_meant = os.path.realpath(folder.path) in map(os.path.realpath, named)
    return is_meant and is_same_model_and_data(given, stored, folder) and not other_settings(given, stored)


def _claim(folder: RunFolder, locks: ExitStack) -> RunFolder:
    if not folder.is_taken():
        locks.enter_context(folder.locked())
        if not folder.is_taken():  # again, since only now can nobody else take it
            return folder
    resuming = (
        'Go on from its latest checkpoint' if folder.latest_checkpoint() else 'It has no checkpoint: start it again'
    )
    place = folder.path if folder.checkpoint_folder == folder.path else f'{folder.path} or {folder.checkpoint_folder}'
    raise FileExistsError(f'{place} holds a run already. {resuming} with --resume, or name another --work-dir.')


def _claim_first_free(folder: RunFolder, locks: ExitStack) -> RunFolder:
    siblings = folder.siblings()
    while True:
        try:
            with ExitStack() as attempt:
                claimed = _claim(next(siblings), attempt)
                locks.push(attempt.pop_all())
                return claimed
        except (FileExistsError, BlockingIOError):
            continue


def _run_meant(cfg: Config, default: RunFolder) -> RunFolder | None:
    """Among the default folder and its siblings, the run with this model, data and settings; the newest, if several."""
    given, beside = cfg.to_dict(), RunFolder(Path(cfg.filename or '').parent, default.hook)
    is_stored_config = cfg.get('work_dir') and beside.is_taken()  # it means its own run, wherever that is now
    runs = _runs_of(given, [beside] if is_stored_config else []) or _runs_of(given, default.existing_siblings())
    if not runs:
        return None

    def distance(run: tuple[RunFolder, dict]) -> tuple:
        folder, stored = run
        has_moved = data_place(stored) != data_place(given)
        other_length = bool(differing_keys(given.get('train_cfg'), stored.get('train_cfg')))
        return len(other_settings(given, stored)), has_moved, other_length, -_last_saved(folder)

    folder, stored = min(runs, key=distance)
    if keys := other_settings(given, stored):
        remedy = 'Name its classes' if '--classes' in keys else f'Add --work-dir {folder.path}'
        raise ValueError(
            f'No run was begun with these settings: the one in {folder.path} has another {", ".join(keys[:5])}. '
            f'{remedy} to go on with it, or leave out --resume to begin a new one.'
        )
    return folder


def _runs_of(given: dict, folders: list[RunFolder]) -> list[tuple[RunFolder, dict]]:
    runs = [(folder, _settings_of(folder)) for folder in folders if folder.is_taken()]
    return [(folder, stored) for folder, stored in runs if is_same_model_and_data(given, stored, folder)]


def _settings_of(folder: RunFolder) -> dict:
    if latest := folder.latest_checkpoint():
        with suppress(ValueError):  # one damaged run must not keep the others from being found
            return read_checkpoint(latest).config or {}
    file = folder.stored_config
    return parse_config_text(file.read_text('utf-8')) if file and file.exists() else {}


def _last_saved(folder: RunFolder) -> float:
    latest = folder.latest_checkpoint()
    return (latest if isinstance(latest, Path) else folder.path).stat().st_mtime
