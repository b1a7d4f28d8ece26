"""Writing files so that an interruption or a slip of the hand loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from uuid import uuid4


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yields a temporary path that becomes `path` only if the block ends without an error."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'.{uuid4().hex}.partial{path.suffix}')
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # name the file that the user knows
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: str | Path, content: str | bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_existing(*paths: str | Path) -> None:
    """For a file that the user names as an output: what is there may be an input, or the only copy of a result."""
    for path in paths:
        if os.path.lexists(path):
            raise FileExistsError(f'{path} exists already. Name another output, or delete it first.')


def numbered(path: Path) -> Iterator[Path]:
    """`path`, then NAME_2, NAME_3 and so on beside it."""
    yield path
    path = path if path.name not in ('', '..') else path.resolve()
    for number in count(2):
        yield path.with_name(f'{path.name}_{number}')


def numbered_file(path: Path) -> Iterator[Path]:
    """`path`, then NAME_2.SUFFIX, NAME_3.SUFFIX and so on beside it."""
    return (one.with_name(one.name + path.suffix) for one in numbered(path.with_suffix('')))


def new_folder(path: Path) -> Path:
    """Makes the first of `numbered(path)` that does not exist. Two processes never get the same one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    candidates = numbered(path)
    while True:
        try:
            (folder := next(candidates)).mkdir()
        except FileExistsError:
            continue
        return folder
