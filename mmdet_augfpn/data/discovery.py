"""Finds a folder's COCO files and tells their splits."""

import re
from pathlib import Path

from .coco_reader import is_labelled_coco, mentions_images
from .listing import without_aliases
from .options import DataOptions

SPLIT_WORDS = dict(
    train=r'train(ing|val)?(set|data)?',
    test=r'test(ing)?(set|data)?',
    val=r'(mini|e)?val(id|idation|uation)?(set|data)?|dev',
)
FLAGS = 'Name them with --train-ann and --val-ann (in Python, train_ann and val_ann).'


def words(path: str) -> list[str]:
    return [word.lower() for word in re.findall('[A-Z]?[a-z]+|[A-Z]+(?![a-z])', path)]


def split_of(path: str) -> str | None:
    """The split that a relative path names; the file's own name counts before its folders'."""
    for part in reversed(path.split('/')):
        named = [split for word in words(part) for split, pattern in SPLIT_WORDS.items() if re.fullmatch(pattern, word)]
        if named:
            return 'test' if named[-2:] == ['test', 'val'] else named[-1]  # as in test-dev
    return None


def find_annotations(root: Path, files: list[str], options: DataOptions) -> tuple[Path | None, Path | None]:
    """The training and validation files that `options` call for. Either may be None."""
    val, val_is_enough = named_source(root, options.val_ann), options.val_is_enough
    if val and val_is_enough:
        return None, val
    train = None if val_is_enough else named_source(root, options.train_ann)
    if not (train and val):
        given = {path.resolve() for path in (train, val) if path}
        if val_is_enough and options.train_ann:
            given.add((root / options.train_ann).resolve())
        names = [name for name in files if name.lower().endswith('.json') and (root / name).resolve() not in given]
        found = _by_split(root, names, may_be_lone=not options.train_ann, skip_broken=val_is_enough)
        val_names = found['val'] or found['test']
        if not (val_is_enough and val_names):
            train = named_source(root, options.train_ann) or _only(root, found['train'] or found[None])
        val = val or _only(root, val_names)
    if options.holdout and val and not train:
        raise ValueError(f'{root} has no training file to hold images out of. {FLAGS}')
    return train, None if options.holdout else val


def is_coco_file(source: Path) -> bool:
    """Whether a split's source is one, and not a folder, a list of images or a YAML."""
    if source.is_dir() or source.suffix.lower() in ('.yaml', '.yml'):
        return False
    return source.suffix.lower() != '.txt' or not source.exists() or mentions_images(source)


def the_only(root: Path, sources: list[Path]) -> Path | None:
    if len(sources) > 1:
        names = ', '.join(source.relative_to(root).as_posix() for source in sources[:20])
        raise ValueError(f'{root} has several sets of annotations that could serve: {names}. {FLAGS}')
    return sources[0] if sources else None


def named_source(root: Path, name: str | Path | None) -> Path | None:
    if name is None:
        return None
    for path in (root / name, Path(name).absolute()):
        if path.exists():
            return path.resolve() if path.name == '..' else path.parent.resolve() / path.name
    raise ValueError(f'There is no annotation file {name}, neither in {root} nor in the current folder. {FLAGS}')


def _by_split(root: Path, names: list[str], may_be_lone: bool, skip_broken: bool) -> dict[str | None, list[str]]:
    """A file that was plainly meant to be COCO and does not parse is an error, not a file to pass over.

    With `skip_broken`, it stays a candidate instead, and so fails only if it is the one to be read.
    """
    candidates = []
    for name in without_aliases(root, names):
        try:
            if (is_split_word(Path(name).stem) or mentions_images(root / name)) and is_labelled_coco(root / name):
                candidates.append(name)
        except (ValueError, OSError):
            if not skip_broken:
                raise
            candidates.append(name)
    found: dict[str | None, list[str]] = {split: [] for split in (*SPLIT_WORDS, None)}
    for name in candidates:
        *folders, file_name = name.split('/')
        names_a_split = split_of(file_name) or any(map(is_split_word, folders))  # 'blood test/result.json' does not
        is_lone = may_be_lone and len(candidates) == 1
        found[None if is_lone and not names_a_split else split_of(name)].append(name)
    return found


def is_split_word(name: str) -> bool:
    return len(words(name)) == 1 and split_of(name) is not None


def _only(root: Path, names: list[str]) -> Path | None:
    names = [name for name in names if 'instances' in words(name)] or names  # beside keypoints or stuff
    return the_only(root, [root / name for name in names])
