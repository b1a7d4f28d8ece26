"""Lists the files of a user's folder."""

import os
import re
from collections import Counter, deque
from pathlib import Path

from .cache import CACHE_FOLDER, RELEASED_SUMMARY, is_entry_name

MAX_DEPTH = 100
_NEVER_DATA = {'__MACOSX', 'work_dirs', CACHE_FOLDER}
_OUR_PICTURES = ('.detections.jpg', '.detections.mp4', '.levels.png', '.cells.png', 'gates_by_size.png')


def list_files(root: Path, aliases: int = 1) -> list[str]:
    """Paths relative to `root`, without hidden files, archive litter, our commands' output and the cache.

    Links are followed. A folder that they make reachable by several paths is listed under `aliases` of them at most,
    its own path first, so the time is linear however they loop.
    """
    files: list[str] = []
    visits = Counter[str]()
    folders, links = deque(['']), deque[str]()
    while folders or links:
        prefix = folders.popleft() if folders else links.popleft()
        real = os.path.realpath(os.path.join(root, prefix))
        visits[real] += 1
        if visits[real] > aliases:
            continue
        if prefix.count('/') > MAX_DEPTH:
            raise ValueError(f'{root} has folders nested past the limit of {MAX_DEPTH} levels: {prefix[:100]}...')
        for entry in _entries(real):
            if _is_file(entry):
                files.append(prefix + entry.name)
            elif not os.path.isdir(entry) or _is_output(entry):
                continue
            elif not entry.is_symlink():
                folders.append(f'{prefix}{entry.name}/')
            elif not Path(real).is_relative_to(os.path.realpath(entry)):  # a link that leads upwards adds nothing
                links.append(f'{prefix}{entry.name}/')
    return sorted(file for file in files if not file.endswith(_OUR_PICTURES))


def without_aliases(root: Path, files: list[str]) -> list[str]:
    """One name for each file that links give several: the one with the fewest folders."""
    if len(files) < 2:
        return files
    names: dict[str, str] = {}
    for file in sorted(files, key=lambda name: name.count('/')):
        names.setdefault(os.path.realpath(root / file), file)
    return sorted(names.values())


def _entries(folder: str) -> list[os.DirEntry]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if not entry.name.startswith('.')), key=lambda entry: entry.name)
    except (PermissionError, FileNotFoundError):
        return []


def _is_file(entry: os.DirEntry) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a link that leads to itself
        return False


def _is_output(folder: os.DirEntry) -> bool:
    """MMEngine keeps a run's logs and pictures in a folder that is named after the time, as its log is."""
    if re.fullmatch(r'\d{8}_\d{6}', folder.name):
        return any(os.path.exists(os.path.join(folder, name)) for name in (f'{folder.name}.log', 'vis_data'))
    if is_entry_name(folder.name):
        return os.path.exists(os.path.join(folder, RELEASED_SUMMARY))
    return folder.name in _NEVER_DATA
