"""Finds the image of each label file: the one with its name, in the folder that corresponds to its own."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from posixpath import basename, dirname, splitext
from typing import NamedTuple

from ..discovery import split_of, words
from ..image_finder import USUAL_WORDS
from ..image_reader import is_image_name
from .reader import Reader

ROLE_WORDS = USUAL_WORDS | {'annotations', 'annotation', 'anns', 'ann', 'labels', 'label', 'obj', 'set', 'dataset'}
ROLE_WORDS |= {'yolo', 'txt', 'txts', 'voc', 'xml', 'xmls', 'labelme', 'json', 'jsons'}
"""These say what kind of file a folder holds, and not which part of the data."""
_DERIVED_WORDS = {'mask', 'masks', 'segmentation', 'seg', 'depth', 'preview', 'previews', 'thumbnails', 'visualization'}
FILES_TRIED = 20  # of a folder, to tell whether it holds labels
MOST_NAMESAKES = 100


class Sample(NamedTuple):
    """An image and its label file, relative to the root.

    Attributes:
        label: Empty if there is none.
        problem: Why the image was not found. `image` is then where it would be.
        is_guess: The two folders do not correspond, so it gives way to a label file whose folder does.
    """

    image: str
    label: str = ''
    problem: str = ''
    is_guess: bool = False


def label_folders(root: Path, files: list[str], reader: type[Reader]) -> list[str]:
    """The folders that hold files of this format."""

    def holds_labels(candidates: list[str]) -> bool:
        with_content = (root / file for file in candidates if (root / file).stat().st_size)
        return any(map(reader.recognises, islice(with_content, FILES_TRIED)))

    return [folder for folder, candidates in _candidates(files, reader).items() if holds_labels(candidates)]


def pair(root: Path, files: list[str], images: list[str], reader: type[Reader]) -> list[Sample]:
    """A sample for each label file. Several may have one image."""
    index, candidates = _ImageIndex(images), _candidates(files, reader)
    samples: list[Sample] = []
    unsettled: dict[str, list[str]] = {}
    for folder in label_folders(root, files, reader):
        found = {label: index.at_home(folder, label) for label in candidates.pop(folder)}
        if is_guess := not any(found.values()):
            found = {label: index.elsewhere(folder, label) for label in found}
        samples += [Sample(fits[0], label, is_guess=is_guess) for label, fits in found.items() if len(fits) == 1]
        unsettled |= {label: fits for label, fits in found.items() if len(fits) != 1}

    labelled = {dirname(sample.image) for sample in samples}
    for folder, others in candidates.items():  # all empty, or all damaged
        found = {label: index.at_home(folder, label) for label in others}
        samples += [
            Sample(fits[0], label) for label, fits in found.items() if fits and dirname(fits[0]) not in labelled
        ]

    taken = {sample.image for sample in samples}
    neighbours = {dirname(sample.label): sample for sample in samples}
    for label, fits in unsettled.items():
        if not fits and not reader.recognises(root / label):
            continue
        named = [image for image in _as_written(root, label, index, reader) if image not in taken]
        if len(named) == 1:
            taken.add(named[0])
            samples.append(Sample(named[0], label))
        else:
            samples.append(_without_image(label, fits, neighbours.get(dirname(label))))
    return sorted(samples)


def stem(path: str) -> str:
    """Also of a.jpg.txt."""
    name = splitext(basename(path))[0]
    return splitext(name)[0] if is_image_name(name) else name


def _as_written(root: Path, label: str, index: '_ImageIndex', reader: type[Reader]) -> list[str]:
    """The images that have the name which the label file gives."""
    with suppress(ValueError):  # it is reported if the file's split is read
        name, folder = basename(reader.image_name(root / label).strip().replace('\\', '/')), dirname(label)
        fits = index.at_home(folder, name) or index.elsewhere(folder, name)
        return [image for image in fits if _plain(basename(image)) == _plain(name)] or fits
    return []


def _without_image(label: str, fits: list[str], neighbour: Sample | None) -> Sample:
    if fits:
        return Sample(fits[0], label, f'is one of several that {label} could mean: {", ".join(fits[:5])}')
    like = neighbour.image if neighbour else f'{splitext(label)[0]}.jpg'
    image = like.removesuffix(basename(like)) + stem(label) + splitext(like)[1]
    return Sample(image, label, f'is missing: no image has the name of {label}', bool(neighbour and neighbour.is_guess))


class _ImageIndex:
    def __init__(self, images: list[str]) -> None:
        self.by_part: dict[tuple, list[str]] = defaultdict(list)
        for image in images:
            self.by_part[_part_of_the_data(dirname(image)), _plain(stem(image))].append(image)
        self.by_name: dict[tuple, list[str]] = defaultdict(list)  # made when it is needed

    def at_home(self, folder: str, name: str) -> list[str]:
        """The images for the file `name` in `folder`: beside it, or as images/train is to labels/train."""
        fits = self.by_part.get((_part_of_the_data(folder), _plain(stem(name))), [])
        if len(fits) > 1:
            fits = [image for image in fits if dirname(image) == folder] or fits
            fits = [image for image in fits if stem(image) == stem(name)] or fits
        return fits

    def elsewhere(self, folder: str, name: str) -> list[str]:
        """Those in any folder that is not another split's, nor one of masks. One of the same name comes first."""
        if not self.by_name:
            for (_, plain), images in self.by_part.items():
                for image in images:
                    if _DERIVED_WORDS.isdisjoint(words(basename(dirname(image)))):
                        self.by_name[basename(dirname(image)), plain].append(image)
                        self.by_name[None, plain].append(image)
        plain, split = _plain(stem(name)), split_of(folder)
        fits = (self.by_name.get((basename(folder), plain)) or self.by_name.get((None, plain), []))[:MOST_NAMESAKES]
        return [image for image in fits if not split or split_of(dirname(image)) in (None, split)]


@lru_cache(maxsize=4096)
def _part_of_the_data(folder: str) -> tuple[str, ...]:
    """('train', '2017') for both images/train2017 and train2017_labels."""
    spaced = re.sub(r'(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])', ' ', folder)
    tokens = re.findall(r'\d+|[^\W\d_]+', _plain(spaced))
    return tuple(split_of(token) or token for token in tokens if token not in ROLE_WORDS)


def _candidates(files: Iterable[str], reader: type[Reader]) -> dict[str, list[str]]:
    by_folder = defaultdict(list)
    for file in files:
        if file.lower().endswith(reader.suffix):
            by_folder[dirname(file)].append(file)
    return by_folder


def _plain(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()
