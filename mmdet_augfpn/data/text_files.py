"""A user's file as text."""

import json
from pathlib import Path

MAX_LABEL_BYTES = 2**28


def read_bytes(path: Path, limit: int = MAX_LABEL_BYTES) -> bytes:
    if path.stat().st_size > limit:
        raise ValueError(f'{path} is past the limit of {limit / 2**30:g} GiB for an annotation file.')
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_LABEL_BYTES) -> str:
    raw = read_bytes(path, limit)
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not Unicode text ({error}). Save it as UTF-8.') from None


def read_lines(path: Path) -> list[str]:
    """Without blank lines, and without spaces at the ends."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]
