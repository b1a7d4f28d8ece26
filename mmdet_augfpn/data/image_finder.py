"""Finds the file of each image record."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from .discovery import split_of, words
from .listing import MAX_DEPTH, without_aliases

USUAL_WORDS = {'images', 'image', 'imgs', 'img', 'jpeg', 'data', 'frames', 'photos', 'pictures'}
MOST_SPELLINGS = 100  # of one name, that differ in letter case
Ending = tuple[str, ...]  # the last parts of a path


class ImageFinder:
    """Matches the names in one annotation file, `source`, to the files of a folder.

    The file whose path shares the longest ending with the name wins. Among equals, the likelier folder does.
    """

    def __init__(self, root: Path, files: list[str], source: Path, names: Iterable[str]) -> None:
        self.root, self.source, self.names = root, source, list(dict.fromkeys(names))
        self.own_path = os.path.relpath(source, root).replace(os.sep, '/')
        wanted = {_parts(spelling)[-1] for name in self.names for spelling in (name, _from_url(name))}
        self.files = [file for file in files if _parts(file)[-1] in wanted]

    def paths_that_matter(self) -> list[str]:
        """Every path that `locate` might give. No other file in the folder has a bearing on it."""
        return self.files + [outside for name in self.names if (outside := self._outside(name))]

    def locate(self) -> tuple[dict[str, str], dict[str, str]]:
        """By name: the paths that were found, relative to the root; and for the other names, what is wrong."""
        by_ending: dict[Ending, list[str]] = defaultdict(list)
        for file in self.files:
            parts = _parts(file)
            for start in range(len(parts)):
                by_ending[parts[start:]].append(file)
        parents = {ending[0] for ending in by_ending if len(ending) == 2}
        endings = {name: _longest_ending(name, by_ending, parents) for name in self.names}
        choices = self._choose({ending: by_ending[ending] for ending in endings.values()})

        found: dict[str, str] = {}
        problems: dict[str, str] = {}
        taken: dict[str, str] = {}
        for name in sorted(endings, key=lambda name: -len(endings[name])):  # a closer fit has the first claim
            files = choices[endings[name]]
            if len(files) <= MOST_SPELLINGS:  # letter case decides last
                files = [file for file in files if file.endswith(name)] or files
            if not files and (outside := self._outside(name)):
                files = [outside]
            if not files:
                problems[name] = f'is not in {self.root}'
            elif len(files) > 1:
                problems[name] = f'could be any of {", ".join(files[:5])}. Put its folder in file_name'
            elif (rival := taken.setdefault(files[0], name)) == name:
                found[name] = files[0]
            else:
                problems[name] = f'fits only {files[0]}, and so does {rival}'
                if endings[rival] == endings[name]:
                    problems[rival] = f'fits only {files[0]}, and so does {name}'
                    found.pop(rival, None)
        return found, problems

    def _choose(self, candidates: dict[Ending, list[str]]) -> dict[Ending, list[str]]:
        """Masks, previews and other splits reuse file names. Such a folder never stands in for a missing image."""
        folders = {_folder(file) for files in candidates.values() for file in files}
        usual = set(filter(self._has_usual_name, folders))
        own_split = split_of(self.own_path)
        of_own_split = {folder for folder in usual if own_split and split_of(folder) == own_split}

        losers: set[str] = set()
        for files in candidates.values():
            if len(rivals := set(map(_folder, files))) > 1:
                likeliest = rivals & usual or rivals
                nearest = max(map(self._nearness, likeliest))
                likeliest = {folder for folder in likeliest if self._nearness(folder) == nearest}
                losers |= rivals - (likeliest & of_own_split or likeliest)
        if of_own_split:
            written_folders = {_folder(name.replace('\\', '/')) for name in self.names}
            allowed_splits = {None, own_split, *map(split_of, written_folders)}
            losers |= {folder for folder in folders if split_of(folder) not in allowed_splits}
        return {
            ending: without_aliases(self.root, [file for file in files if _folder(file) not in losers])
            for ending, files in candidates.items()
        }

    def _has_usual_name(self, folder: str) -> bool:
        own_words = set(words(self.own_path)) - {'annotations', 'labels', 'masks'}
        return all(word in USUAL_WORDS or word in own_words or split_of(word) for word in words(folder))

    def _nearness(self, folder: str) -> int:
        """How many folders it has in common with the annotation file."""
        return len(os.path.commonprefix([folder.split('/'), self.own_path.split('/')[:-1]]))

    def _outside(self, name: str) -> str | None:
        is_path = os.path.isabs(name) or '..' in name
        return str(self.source.parent / name) if is_path and os.path.isfile(self.source.parent / name) else None


@dataclass
class KnownImages:
    """Stands in for an `ImageFinder` where the records have their `paths` already. `problems` has those not found."""

    root: Path
    paths: list[str]
    problems: dict[str, str]

    def paths_that_matter(self) -> list[str]:
        return [path for path in self.paths if path not in self.problems]

    def locate(self) -> tuple[dict[str, str], dict[str, str]]:
        return {path: path for path in self.paths_that_matter()}, self.problems


def former_paths(found: dict[str, str], missing: Iterable[str]) -> dict[str, str]:
    """Where missing images would be, if they lay as the found ones do. Leaves out those for which that is unclear."""
    places: dict[Ending, set[Ending]] = defaultdict(set)  # what the start of a name stands for in the folder
    for name, file in found.items():
        written, actual = _parts(name), tuple(file.split('/'))
        shared = max(1, len(os.path.commonprefix([written[::-1], _parts(file)[::-1]])))
        places[written[:-shared]].add(actual[:-shared])
    paths = {}
    for name in missing:
        written = _parts(name)
        starts = [written[:length] for length in range(len(written)) if written[:length] in places]
        if starts and len(places[starts[-1]]) == 1:
            (place,) = places[starts[-1]]
            paths[name] = '/'.join([*place, *name.replace('\\', '/').split('/')[len(starts[-1]) :]])
    return paths


def _longest_ending(name: str, by_ending: dict[Ending, list[str]], parents: set[str]) -> Ending:
    """Empty if no file fits. A folder that the name gives, and that holds images here, has to match."""
    parts = _parts(name)
    if parts[-1:] not in by_ending:
        parts = _parts(_from_url(name))
    shortest = 2 if len(parts) > 1 and parts[-2] in parents else 1
    return next((parts[-length:] for length in range(len(parts), shortest - 1, -1) if parts[-length:] in by_ending), ())


def _parts(path: str) -> Ending:
    """A path as any system would understand it."""
    plain = unicodedata.normalize('NFC', path).replace('\\', '/').strip().casefold()
    return tuple(plain.rsplit('/', MAX_DEPTH + 1))


def _from_url(name: str) -> str:
    return unquote(name.partition('?')[0])


def _folder(path: str) -> str:
    return path.rpartition('/')[0]
