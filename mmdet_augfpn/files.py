"""Writing files so that an interruption or a slip of the hand loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yields a temporary path that becomes `path` only if the block ends without an error."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'.{path.stem}.{os.getpid()}.partial{path.suffix}')
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: str | Path, content: str | bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_existing(*paths: str | Path) -> None:
    """For configs and checkpoints, where an existing file may be an input or the base of one."""
    for path in paths:
        if Path(path).exists():
            raise FileExistsError(f'{path} exists already. Name another output, or delete it first.')
