"""The cache: a folder for each entry. Entries that are out of date go, and then the least recently used.

A process holds a lock, its lease, in each entry that it used lately. No other process removes such an entry.
"""

import hashlib
import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec
from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from ..files import write_whole

MAX_CACHE_BYTES = 4 * 2**30
MOST_ENTRIES = 100
LEASES_PER_PROCESS = 32
CACHE_FOLDER = 'augfpn-prepared'
RELEASED_SUMMARY = 'prepared.json'  # marks an entry of version 0.1.0, which lies beside CACHE_FOLDER

_leases: dict[int, dict[Path, BaseFileLock]] = defaultdict(dict)  # by process id: a fork leaves its parent's alone


class _Label(msgspec.Struct):
    """An entry is out of date once a watched path has another stamp, or a newer entry has the same purpose."""

    purpose: str
    watched: dict[str, str]


def digest(*values: object) -> str:
    """Of the values and of the rules in this package, so that new rules never meet old entries."""
    return hashlib.sha256(_rules() + repr(values).encode()).hexdigest()[:20]


def stamp(path: str | Path) -> str:
    """Changes when the file does. Empty if it is gone."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ''
    return f'{status.st_size} {status.st_mtime_ns}'


def is_entry_name(name: str) -> bool:
    return bool(re.fullmatch('[0-9a-f]{20}', name))


def is_cached(path: str | Path | None) -> bool:
    """Whether the path names a file of an entry, which need not exist any longer."""
    folders = str(path).replace('\\', '/').split('/')[-3:-1]
    return len(folders) == 2 and folders[0] == CACHE_FOLDER and is_entry_name(folders[1])


@contextmanager
def cache_entry(purpose: str, version: str, watched: Iterable[Path]) -> Iterator[Path]:
    """The folder for this `version` of whatever `purpose` names, locked: of several ranks, one does the work."""
    home = Path(os.environ.get('AUGFPN_CACHE') or user_cache_path('mmdet-augfpn')).expanduser().absolute()
    entry = home / CACHE_FOLDER / digest(purpose, version)
    label = _Label(digest(purpose), {str(path): _state(path) for path in watched})
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(entry.parent / 'lock'):
        is_new = not entry.exists()
        entry.mkdir(exist_ok=True)
        write_whole(entry / 'label.json', msgspec.json.encode(label))  # its time is that of the last use
        _lease(entry)
    try:
        with FileLock(entry / 'lock'):
            yield entry
    finally:
        if is_new:
            with FileLock(entry.parent / 'lock'):
                _prune(entry, label.purpose)


@cache
def _rules() -> bytes:
    return b''.join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob('*.py')))


def _state(path: str | Path) -> str:
    return 'folder' if os.path.isdir(path) else stamp(path)


def _lease(entry: Path) -> None:
    held = _leases[os.getpid()]
    _end_lease(entry)
    if not _is_leased(entry):
        for left_over in entry.glob('*.lease'):
            left_over.unlink()
    held[entry] = FileLock(entry / f'{uuid.uuid4().hex}.lease', thread_local=False)
    held[entry].acquire()
    while len(held) > LEASES_PER_PROCESS:
        _end_lease(next(iter(held)))


def _end_lease(entry: Path) -> None:
    if lease := _leases[os.getpid()].pop(entry, None):
        lease.release()
        Path(lease.lock_file).unlink(missing_ok=True)


def _is_leased(entry: Path) -> bool:
    try:
        for path in entry.glob('*.lease'):
            with FileLock(path, timeout=0):
                pass
    except Timeout:
        return True
    return False


def _prune(current: Path, purpose: str) -> None:
    sizes: dict[Path, int] = {}
    for entry, label in _entries(current.parent):
        changed = any(_state(path) != state for path, state in label.watched.items())
        if entry != current and (changed or label.purpose == purpose):
            _end_lease(entry)
            if _remove(entry):
                continue
        sizes[entry] = _size(entry)
    total, count = sum(sizes.values()), len(sizes)
    for entry, size in sizes.items():
        if (total > MAX_CACHE_BYTES or count > MOST_ENTRIES) and _remove(entry):
            total, count = total - size, count - 1


def _entries(folder: Path) -> list[tuple[Path, _Label]]:
    """The least recently used first. A folder without our name and label is somebody else's."""
    found = []
    for path in folder.glob('*/label.json'):
        if is_entry_name(path.parent.name) and not path.parent.is_symlink():
            with suppress(OSError, msgspec.DecodeError):
                found.append(
                    (path.stat().st_mtime_ns, path.parent, msgspec.json.decode(path.read_bytes(), type=_Label))
                )
    return [(entry, label) for _, entry, label in sorted(found)]


def _size(entry: Path) -> int:
    size = 0
    for path in entry.iterdir():
        with suppress(FileNotFoundError):  # another process is writing here
            size += path.stat().st_size
    return size


def _remove(entry: Path) -> bool:
    if _is_leased(entry):
        return False
    shutil.rmtree(entry, ignore_errors=True)
    return True
