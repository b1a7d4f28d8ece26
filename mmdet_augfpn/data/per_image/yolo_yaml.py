"""The YAML that describes a YOLO data set: its classes, and where its splits were on the machine that wrote it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import yaml

from ..discovery import is_split_word, split_of
from ..text_files import read_lines, read_text

MAX_YAML_BYTES = 2**22
_MARKER = re.compile(rb"""(?im)(^\W{0,8}|[\r{,]\s{0,80}["']?)(names|kpt_shape)["']?\s*:""")


@dataclass
class YoloYaml:
    """`splits` has the folders and lists of images, as written, under 'train', 'val' and 'test'."""

    path: Path = field(compare=False)
    base: str
    names: dict[int, str]
    splits: dict[str, list[str]]
    has_keypoints: bool

    def places(self, split: str, root: Path) -> list[Path]:
        """Where the split's entries are in `root`. Empty if none is there."""
        found = {entry: self._inside(entry, root) for entry in self.splits.get(split, ())}
        places = [place for place in found.values() if place]
        if places and (absent := [entry for entry, place in found.items() if not place]):
            raise ValueError(f'{self.path} names {absent[0]} for {split}, which is not in {root}.')
        return places

    def folder(self) -> Path:
        """The one that holds the data: the YAML's own if it can be, since a copied data set keeps its old paths."""
        entries, own = [entry for entries in self.splits.values() for entry in entries], self.path.parent
        if any(self._inside(entry, own) for entry in entries):
            return own
        places = [place for place in map(self._as_written, entries) if os.path.exists(place)]
        return Path(os.path.commonpath(list(map(_above_the_images, places)))) if places else own

    def _as_written(self, entry: str) -> Path:
        return Path(os.path.normpath(self.path.parent / os.path.expanduser(self.base) / os.path.expanduser(entry)))

    def _inside(self, entry: str, root: Path) -> Path | None:
        """As written, or else by the longest ending that is here and still tells the split."""
        parts = [part for part in f'{self.base}/{entry}'.split('/') if part not in ('', '.', '..')]
        endings = ['/'.join(parts[start:]) for start in range(len(parts))] + ['.'] * (entry.strip('./') == '')
        endings = [ending for ending in endings if split_of(entry) in (None, split_of(ending))]
        places = [self._as_written(entry), *(start / end for end in endings for start in (self.path.parent, root))]
        return next((place for place in places if place.is_relative_to(root) and os.path.exists(place)), None)


def is_yaml_name(name: str | Path) -> bool:
    return str(name).lower().endswith(('.yaml', '.yml'))


def find_yaml(root: Path, files: list[str]) -> Path | None:
    """The one that names classes. Those of training runs and of other tools do not."""
    paths = [root / file for file in files if is_yaml_name(file) and (root / file).stat().st_size <= MAX_YAML_BYTES]
    found = [read_yaml(path) for path in paths if _MARKER.search(path.read_bytes().replace(b'\0', b''))]
    found = [one for one in found if one.names]
    found = [one for one in found if one.splits] or found
    is_copy = [one == found[0] and one.places('train', root) == found[0].places('train', root) for one in found]
    if not all(is_copy):
        names = ', '.join(str(one.path.relative_to(root)) for one in found[:20])
        raise ValueError(f'{root} has several YAML files that could serve: {names}. Pass one of them as --data.')
    return found[0].path if found else None


def read_yaml(path: Path) -> YoloYaml:
    text = read_text(path, MAX_YAML_BYTES)
    try:
        written = yaml.load(text, yaml.BaseLoader)  # which reads all values as text: a class may be called no, or 007
        content = {key.lower(): value for key, value in msgspec.convert(written, dict[str, object]).items()}
        names = msgspec.convert(content.get('names', []), list[str] | dict[int, str] | str, strict=False)
        base = msgspec.convert(content.get('path', ''), str)
        keys = {str(split_of(key)): key for key in content if is_split_word(key)}
        keys |= {split: split for split in keys if split in content}  # train before trainval, and val before minival
        splits = {split: _entries(msgspec.convert(content[key], str | list[str])) for split, key in keys.items()}
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise ValueError(f'{path} is not a valid YOLO data file: {" ".join(str(error).split()):.300}.') from None
    if isinstance(names, str):  # a file of names, as Darknet has
        if not os.path.isfile(path.parent / names):
            raise ValueError(f'{path}: names is {names!r:.80}. It takes a list, such as [cat, dog], or a map.')
        names = read_lines(path.parent / names)
    by_number = dict(sorted(names.items()) if isinstance(names, dict) else enumerate(names))
    present = {split: entries for split, entries in splits.items() if entries}
    return YoloYaml(path, base.replace('\\', '/'), by_number, present, 'kpt_shape' in content)


def _entries(value: str | list[str]) -> list[str]:
    entries = [value] if isinstance(value, str) else value
    return [entry.replace('\\', '/') for entry in entries if entry not in ('', '~', 'null', 'None')]


def _above_the_images(place: Path) -> Path:
    """The labels lie beside the folder that is called images."""
    folder = place if place.is_dir() else place.parent
    return next((one.parent for one in (folder, folder.parent) if one.name == 'images'), folder)
