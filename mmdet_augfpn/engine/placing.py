"""Finds the folder that a `train` command means, and the checkpoint that it goes on from."""

import os
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from mmengine import Config

from ..config.dataset import data_source
from ..config.meaning import CLASS_COUNTS, contradictions, stock_name
from ..config.text import parse_config_text
from ..config.walking import differing_keys, innermost_dataset, leaves, pipeline_of, sections
from .checkpoint_file import read_checkpoint
from .folder import RunFolder

_FITTED_TO_THE_DATA = ('test_cfg', 'rpn_proposal', 'init_cfg', 'class_weight', 'allow_negative_crop', *CLASS_COUNTS)


class Place(NamedTuple):
    folder: RunFolder
    resume_from: str | None


def take_place(cfg: Config, work_dir: str | Path | None, resume: bool | str, locks: ExitStack) -> Place:
    """Locks the folder until `locks` closes.

    Args:
        work_dir: The folder that the user named. Without it, the config's or the default, or a sibling of that.
        resume: True for the latest checkpoint of the run meant, or the path of one.
    """
    default = cfg.get('work_dir') or Path('work_dirs', Path(cfg.filename or 'run').stem)
    folder = RunFolder.of(cfg, work_dir or default)
    if isinstance(resume, str):
        own = folder if work_dir else RunFolder.of(cfg, Path(resume).parent)
        if own.is_taken() and _is_latest(resume, own):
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


def _is_latest(checkpoint: str, folder: RunFolder) -> bool:
    """From an earlier checkpoint the run would write over its later ones, so that is a new run."""
    return os.path.realpath(checkpoint) == os.path.realpath(folder.latest_checkpoint() or '')


def _claim(folder: RunFolder, locks: ExitStack) -> RunFolder:
    if not folder.is_taken():
        locks.enter_context(folder.locked())
        if not folder.is_taken():  # again, since only now can nobody else take it
            return folder
    raise FileExistsError(
        f'{folder.path} holds a run already. Go on from its latest checkpoint with --resume, '
        'or name another --work-dir.'
    )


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
    beside = RunFolder(Path(cfg.filename or '').parent, default.hook)
    if cfg.get('work_dir') and beside.is_taken():  # a run's stored config, wherever its folder is now
        candidates = [beside] if _is_same_run(cfg, _settings_of(beside)) else default.existing_siblings()
    else:
        candidates = default.existing_siblings()
    runs = [(folder, _settings_of(folder)) for folder in candidates if folder.is_taken()]
    runs = [(folder, stored) for folder, stored in runs if _is_same_run(cfg, stored)]
    if not runs:
        return None
    given = cfg.to_dict()

    def distance(run: tuple[RunFolder, dict]) -> tuple:
        folder, stored = run
        has_moved = _data_place(stored) != _data_place(given)
        other_length = bool(differing_keys(given.get('train_cfg'), stored.get('train_cfg')))
        return len(_other_settings(given, stored)), has_moved, other_length, -_last_saved(folder)

    folder, stored = min(runs, key=distance)
    if keys := _other_settings(given, stored):
        raise ValueError(
            f'No run was begun with these settings: the one in {folder.path} has another {", ".join(keys[:5])}. '
            f'Add --work-dir {folder.path} to go on with it all the same, or leave out --resume to begin a new one.'
        )
    return folder


def _settings_of(folder: RunFolder) -> dict:
    if latest := folder.latest_checkpoint():
        return read_checkpoint(latest).config or {}
    file = folder.stored_config
    return parse_config_text(file.read_text('utf-8')) if file and file.exists() else {}


def _last_saved(folder: RunFolder) -> float:
    latest = folder.latest_checkpoint()
    return (latest if isinstance(latest, Path) else folder.path).stat().st_mtime


def _is_same_run(cfg: Config, stored: dict) -> bool:
    """The same model on the same data. Data that is no longer where it was may have moved here."""
    if not stored.get('train_dataloader'):
        return False
    if any(found.key.rpartition('.')[2] not in CLASS_COUNTS for found in contradictions(cfg, stored)):
        return False
    given, place = cfg.to_dict(), _data_place(stored)
    return place == _data_place(given) or (not os.path.exists(place[0]) and _classes(stored) == _classes(given))


def _data_place(cfg: dict) -> tuple[str, str]:
    """The folder given to --data and the training file named in it, or else the config's own file."""
    if source := data_source(Config(cfg)):
        return str(source['root']), os.path.basename(source.get('train_ann') or '')
    dataset = innermost_dataset(cfg['train_dataloader'])
    return os.path.abspath(os.path.join(dataset.get('data_root') or '', dataset.get('ann_file') or '')), ''


def _classes(cfg: dict) -> list:
    return list((innermost_dataset(cfg['train_dataloader']).get('metainfo') or {}).get('classes') or ())


def _other_settings(given: dict, stored: dict) -> list[str]:
    """The keys that make another experiment of the same model and data. Length, logging and workers do not."""

    def experiment(cfg: dict) -> dict[str, object]:
        cfg = deepcopy(cfg)
        for _, section in sections(cfg):
            if 'type' in section:
                section['type'] = stock_name(section)
        optimiser = cfg.get('optim_wrapper') or {}
        return {
            **leaves(cfg['model'], 'model'),
            **leaves(optimiser.get('optimizer'), 'optim_wrapper.optimizer'),
            **leaves(pipeline_of(cfg, 'train'), 'train_dataloader.dataset.pipeline'),
            'train_dataloader.batch_size': cfg['train_dataloader'].get('batch_size'),
            'randomness.seed': (cfg.get('randomness') or {}).get('seed'),
        }

    return [key for key in differing_keys(experiment(given), experiment(stored)) if not _is_fitted(key)]


def _is_fitted(key: str) -> bool:
    return any(part in _FITTED_TO_THE_DATA for part in key.split('.'))
