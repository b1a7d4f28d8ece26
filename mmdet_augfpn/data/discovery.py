"""Finds a folder's annotation files and tells their splits."""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from .records import parse, read_text

SPLIT_WORDS = dict(
    train=r'train(ing|val)?(set|data)?',
    test=r'test(ing)?(set|data)?',
    val=r'(mini|e)?val(id|idation|uation)?(set|data)?|dev',
)
FLAGS = 'Name the files with --train-ann and --val-ann (in Python, train_ann and val_ann).'


def list_files(root: Path) -> list[str]:
    """Paths relative to `root`, following links and leaving out hidden files and archive litter."""
    files: list[str] = []

    def visit(folder: str, prefix: str, ancestors: set[str]) -> None:
        if (real := os.path.realpath(folder)) in ancestors:
            return
        with suppress(PermissionError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith('.') or entry.name == '__MACOSX':
                    continue
                if entry.is_dir():
                    visit(entry.path, f'{prefix}{entry.name}/', ancestors | {real})
                elif entry.is_file():
                    files.append(prefix + entry.name)

    visit(str(root), '', set())
    return sorted(files)


def words(path: str) -> list[str]:
    return [word.lower() for word in re.findall('[A-Z]?[a-z]+|[A-Z]+(?![a-z])', path)]


def split_of(path: str) -> str | None:
    """The split that a relative path names; the file's own name counts before its folders'."""
    for part in reversed(path.split('/')):
        named = [split for word in words(part) for split, pattern in SPLIT_WORDS.items() if re.fullmatch(pattern, word)]
        if named:
            return 'test' if named[-2:] == ['test', 'val'] else named[-1]  # as in test-dev
    return None


def _is_split_word(name: str) -> bool:
    return len(words(name)) == 1 and split_of(name) is not None


def _is_coco(path: Path) -> bool:
    """A file that was plainly meant to be COCO and does not parse is an error, not a file to pass over."""
    if not _is_split_word(path.stem) and not re.search(rb'"\0*i\0*m\0*a\0*g\0*e\0*s\0*"', path.read_bytes()):
        return False
    text = read_text(path)
    if text.lstrip().startswith('['):  # predictions, or another tool's format
        return False
    parts = parse(text, path, dict[str, msgspec.Raw])
    labelled = b'{' in bytes(memoryview(parts.get('annotations', b''))[:200])  # an unlabelled test set is not
    return labelled and {'images', 'categories'} <= parts.keys()


def find_annotations(
    root: Path, files: list[str], train: Path | None, val: Path | None
) -> tuple[Path | None, Path | None]:
    """The training and validation files, unless given. One of them may be missing."""
    if train and val:
        return train, val
    found: dict[str | None, list[str]] = {split: [] for split in (*SPLIT_WORDS, None)}
    for name in files:
        if name.lower().endswith('.json') and root / name not in (train, val) and _is_coco(root / name):
            found[split_of(name)].append(name)
    if len(lone := sum(found.values(), [])) == 1 and not train:
        *folders, name = lone[0].split('/')
        if not split_of(name) and not any(map(_is_split_word, folders)):  # as in 'blood test/result.json'
            found = {split: [] for split in found} | {None: lone}

    def only(names: list[str]) -> Path | None:
        names = [name for name in names if 'instances' in words(name)] or names  # beside keypoints or stuff
        if len(names) > 1:
            raise ValueError(f'{root} has several annotation files that could serve: {", ".join(names)}. {FLAGS}')
        return root / names[0] if names else None

    train, val = train or only(found['train'] or found[None]), val or only(found['val'] or found['test'])
    if not train and not val:
        raise ValueError(
            f'{root} has no COCO annotation file: a .json with images, annotations and categories. '
            "Export your labels as COCO, or use a converter from MMDetection's tools/dataset_converters."
        )
    return train, val
