"""Which images belong to which split. A split's source is a YAML, a list of images, or a folder."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from posixpath import basename, dirname, splitext

from ..discovery import SPLIT_WORDS, is_split_word, split_of, words
from ..image_finder import ImageFinder
from ..image_reader import is_image_name
from ..text_files import read_lines
from .pairing import ROLE_WORDS, Sample, pair
from .reader import Reader
from .yolo_yaml import is_yaml_name, read_yaml


class Layout:
    """The samples of one format in `root`, which holds `files`. `yaml` describes them, if it is given."""

    def __init__(self, root: Path, files: list[str], reader: type[Reader], yaml: Path | None) -> None:
        self.root, self.files, self.reader, self.yaml = root, files, reader, yaml
        self.images = list(filter(is_image_name, files))
        self.samples = pair(root, files, self.images, reader)
        self._real_folder = cache(lambda folder: os.path.realpath(root / folder))

    def training_sources(self) -> list[Path]:
        """All that could serve, of the most explicit kind that there is."""
        if self.yaml and read_yaml(self.yaml).splits:
            return [self.yaml] if 'train' in read_yaml(self.yaml).splits else []
        lists = self._lists('train')
        lists = [path for path in lists if not includes_validation(path)] or lists
        is_rest_labelled = any(not self._is_held_back(sample, '') for sample in self.samples)
        return lists or [self.root / one for one in self._split_folders['train']] or [self.root] * is_rest_labelled

    def validation_sources(self) -> list[Path]:
        """A test set serves only if there is no validation set, and neither does without labels."""
        if self.yaml and read_yaml(self.yaml).splits:
            return [self.yaml] if self._described(self.yaml, 'val') else []
        for split in ('val', 'test'):
            lists = [path for path in self._lists(split) if _has_labels(self._listed(path))]
            if sources := lists or [self.root / folder for folder in self._split_folders[split]]:
                return sources
        return []

    def select(self, source: Path, split: str, notes: Counter[str]) -> list[Sample]:
        """One sample for each image that `source` gives to `split`. `notes` counts what is left out."""
        if is_yaml_name(source):
            samples = self._described(source, split)
        elif source.is_dir():
            samples = self._in_folder(source, split, notes)
        else:
            samples = self._listed(source)
        samples = self._one_an_image(_without_guesses(samples, notes))
        if self.reader.images_come_first:
            kept = [sample for sample in samples if not (sample.label and sample.problem.startswith('is missing'))]
            notes['label files without an image passed over'] += len(samples) - len(kept)
        else:
            kept = [sample for sample in samples if sample.label or sample.problem]
            notes['images without a label file left out'] += len(samples) - len(kept)
        return kept

    def labelled_except(self, images: Iterable[str]) -> list[str]:
        """The other images that have a label file."""
        labelled = {self._real(one.image): one.image for one in self.samples if not one.problem}
        return sorted(labelled[real] for real in labelled.keys() - set(map(self._real, images)))

    def _described(self, path: Path, split: str) -> list[Sample]:
        described = read_yaml(path)
        for name in ('train',) if split == 'train' else ('val', 'test'):
            samples = []
            for place in described.places(name, self.root):
                samples += self._all_below(place) if place.is_dir() else self._listed(place)
            if _has_labels(samples):
                return samples
        return []

    def _all_below(self, folder: Path) -> list[Sample]:
        prefix = self._prefix(folder)
        labelled = [sample for sample in self.samples if _is_below(sample, prefix)]
        known = {sample.image for sample in labelled}
        return labelled + [Sample(image) for image in self.images if image.startswith(prefix) and image not in known]

    def _in_folder(self, folder: Path, split: str, notes: Counter[str]) -> list[Sample]:
        """Its label files, and the images beside theirs. A folder of images without any was never labelled."""
        prefix = self._prefix(folder)
        labelled = [sample for sample in self.samples if _is_below(sample, prefix)]
        known = {sample.image for sample in self.samples}
        others = [Sample(image) for image in self.images if image not in known]
        if split == 'train':
            labelled, others = (
                [one for one in some if not self._is_held_back(one, prefix)] for some in (labelled, others)
            )
        folders = {dirname(sample.image) for sample in labelled}
        beside = [sample for sample in others if dirname(sample.image) in folders]
        elsewhere = (one for one in others if one.image.startswith(prefix) and dirname(one.image) not in folders)
        notes['images in folders without labels left out'] += sum(1 for _ in elsewhere)
        return labelled + beside

    def _listed(self, path: Path) -> list[Sample]:
        """A line is an image's path on some machine or, as in VOC, its name without the suffix."""
        by_image = defaultdict(list)
        for sample in self.samples:
            by_image[sample.image].append(sample)
        lines = [_image_in(line) for line in read_lines(path)]
        if any(map(is_image_name, lines)):
            images = {image: image for image in (*self.images, *by_image)}
        else:
            folders = set(map(dirname, by_image))
            beside = [image for image in self.images if dirname(image) in folders]
            images = {splitext(image)[0]: image for image in (*beside, *by_image)}
        found, problems = ImageFinder(self.root, list(images), path, lines).locate()
        samples = []
        for line in dict.fromkeys(lines):
            if image := images.get(found.get(line, '')):
                samples += by_image.get(image) or [Sample(image)]
            else:
                samples.append(Sample(line, problem=problems.get(line, f'is not in {self.root}')))
        return samples

    def _lists(self, split: str) -> list[Path]:
        """Those of VOC's detection task come before those of its other tasks."""
        labels = {sample.label for sample in self.samples}
        names = [file for file in self.files if file.lower().endswith('.txt') and file not in labels]
        names = [file for file in names if is_split_word(splitext(basename(file))[0]) and split_of(file) == split]
        names = [file for file in names if basename(dirname(file)) == 'Main'] or names
        names = [file for file in names if basename(dirname(file)) not in ('Layout', 'Action')]
        return [self.root / file for file in names if (self.root / file).stat().st_size]

    @cached_property
    def _split_folders(self) -> dict[str, list[str]]:
        """By split. cats_train and cats_val count as a pair, but 'test tubes' alone is no split."""
        places = {(dirname(one.label), dirname(one.image)) for one in _without_guesses(self.samples, Counter())}
        named = {_split_folder(of_label) or _split_folder(of_image) for of_label, of_image in places} - {''}
        splits = set(map(split_of, named))
        if 'train' not in splits or len(splits) == 1:
            named = {one for one in named if all(word in ROLE_WORDS or split_of(word) for word in words(basename(one)))}
        return {split: sorted(folder for folder in named if split_of(folder) == split) for split in SPLIT_WORDS}

    def _is_held_back(self, sample: Sample, prefix: str) -> bool:
        """Whether it is in a validation or test folder further down than `prefix`."""
        folders = (f'{folder}/' for split in ('val', 'test') for folder in self._split_folders[split])
        return any(_is_below(sample, folder) for folder in folders if not prefix.startswith(folder))

    def _prefix(self, folder: Path) -> str:
        if not folder.is_relative_to(self.root):
            raise ValueError(f'{folder} is not inside {self.root}. Pass as --data a folder that holds both.')
        return ''.join(f'{part}/' for part in folder.relative_to(self.root).parts)

    def _real(self, file: str) -> tuple[str, str]:
        """Links may give one file several paths."""
        return self._real_folder(dirname(file)), basename(file)

    def _one_an_image(self, samples: list[Sample]) -> list[Sample]:
        chosen: dict[tuple[str, str], Sample] = {}
        for sample in sorted(samples, key=lambda sample: not sample.label):
            first = chosen.setdefault(self._real(sample.image), sample)
            if first is not sample and sample.label and self._real(first.label) != self._real(sample.label):
                raise ValueError(
                    f'{self.root}: both {first.label} and {sample.label} label {sample.image}. Remove one, or name the '
                    'folders of labels with --train-ann and --val-ann.'
                )
        return sorted(chosen.values())


def includes_validation(source: Path) -> bool:
    return 'trainval' in source.stem.lower()


def _without_guesses(samples: list[Sample], notes: Counter[str]) -> list[Sample]:
    """As labels_old gives way to labels."""
    settled = {dirname(sample.image) for sample in samples if sample.label and not sample.is_guess}
    kept = [sample for sample in samples if not (sample.is_guess and dirname(sample.image) in settled)]
    notes['label files passed over for those in a likelier folder'] += len(samples) - len(kept)
    return kept


def _has_labels(samples: list[Sample]) -> bool:
    return any(sample.label for sample in samples)


def _is_below(sample: Sample, prefix: str) -> bool:
    return sample.label.startswith(prefix) or sample.image.startswith(prefix)


def _split_folder(folder: str) -> str:
    """The path as far as its last part that names a split."""
    while folder and not split_of(basename(folder)):
        folder = dirname(folder)
    return folder


def _image_in(line: str) -> str:
    """Some lists give the label file or the boxes after the image."""
    first = line.split()[0]
    return first if is_image_name(first) else line
