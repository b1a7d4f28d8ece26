"""The folder of a command that writes pictures and tables. Earlier results are never lost."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from ..files import new_folder


class Results(NamedTuple):
    """Files are written to `scratch`, and end up in `folder`."""

    scratch: Path
    folder: Path


@contextmanager
def results_folder(named: Path | None, default: str) -> Iterator[Results]:
    """The folder `named`, or else a new one: work_dirs/`default`, or a numbered sibling of that.

    New files that differ from their namesakes move those to `earlier`. If the command does not get to its end,
    the earlier files stay instead, and the new ones are left in `unfinished`.
    """
    is_new = named is None or not named.exists()
    folder = named or new_folder(Path('work_dirs', default))
    scratch = new_folder(folder / 'unfinished')
    try:
        yield Results(scratch, folder)
    except BaseException:
        if not _displaced(scratch, folder):
            _publish(scratch, folder)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # only if it is empty
        raise
    if displaced := _displaced(scratch, folder):
        earlier = new_folder(folder / 'earlier')
        for name in displaced:
            _move(folder / name, earlier / name)
        print(f'Moved {len(displaced)} earlier files to {earlier}.')
    _publish(scratch, folder)


def _files(folder: Path) -> list[Path]:
    return [path.relative_to(folder) for path in folder.rglob('*') if path.is_file()]


def _displaced(scratch: Path, folder: Path) -> list[Path]:
    names = [name for name in _files(scratch) if os.path.lexists(folder / name)]
    return [name for name in names if not _same_content(scratch / name, folder / name)]


def _same_content(new: Path, old: Path) -> bool:
    return old.is_file() and filecmp.cmp(new, old, shallow=False)


def _publish(scratch: Path, folder: Path) -> None:
    scratch = scratch.rename(folder / f'.{uuid4().hex}')  # a result may lie in a folder of its name
    for name in _files(scratch):
        if not (folder / name).exists():
            _move(scratch / name, folder / name)
    shutil.rmtree(scratch)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
