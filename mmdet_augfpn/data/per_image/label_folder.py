"""Reads a folder that has a label file for each image into the records of its splits."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path

import msgspec
from tqdm import tqdm

from ...files import write_whole
from ..cache import cache_entry, digest, stamp
from ..classes import plain_name
from ..discovery import FLAGS, is_coco_file, named_source, the_only
from ..image_finder import KnownImages
from ..image_reader import upright_size
from ..options import DataOptions
from ..records import Category, Coco, Image
from ..seeded_split import hold_out, is_test_set
from ..splits import Labels
from .labelme_reader import LabelmeReader
from .layout import Layout, includes_validation
from .pairing import Sample, label_folders
from .reader import ImageLabels, Reader
from .voc_reader import VocReader
from .yolo_reader import YoloReader
from .yolo_yaml import find_yaml, is_yaml_name, read_yaml

READERS: dict[str, type[Reader]] = dict(yolo=YoloReader, voc=VocReader, labelme=LabelmeReader)


class _Parsed(msgspec.Struct):
    coco: Coco
    notes: dict[str, int]


def formats_in(root: Path, files: list[str]) -> dict[str, str]:
    """By the name of each format that is there, where its files are."""
    found = {name: label_folders(root, files, reader) for name, reader in READERS.items()}
    return {name: ', '.join(f'{one or "."}/' for one in folders[:3]) for name, folders in found.items() if folders}


class LabelFolder:
    """`options.format` says which labels in `root` are meant. `remarks` grows with what the user should know."""

    def __init__(self, root: Path, files: list[str], options: DataOptions) -> None:
        self.root, self.files, self.options, self.kind = root, files, options, READERS[str(options.format)]
        self.yaml = named_source(root, options.yaml)
        if self.kind is YoloReader and not self.yaml:
            self.yaml = find_yaml(root, files)
        self.layout = Layout(root, files, self.kind, self.yaml)
        self.remarks = [f'read as {self.kind.title}']
        if not self.layout.samples:
            raise ValueError(f'{root} has no {self.kind.title} labels.')

    def sources(self) -> tuple[Path | None, Path | None]:
        """Of training and validation. The first is not looked for if the second is all that is needed."""
        root, options = self.root, self.options
        if val := named_source(root, options.val_ann):
            return None if options.val_is_enough else self._training_source(), val
        candidates = self.layout.validation_sources()
        if options.train_ann:  # unless it is one file for both
            candidates = [one for one in candidates if is_yaml_name(one) or one != root / options.train_ann]
        val = the_only(root, candidates)
        if not val and self.yaml:
            absent = read_yaml(self.yaml).splits.get('val', ())
            self.remarks += [f'{self.yaml.name} names {entry}, which is not there or has no labels' for entry in absent]
        train = None if val and options.val_is_enough else self._training_source()
        if train and train.is_dir() and not (val or options.train_ann):
            self._refuse_labels_beside(train)
        return train, val

    def read(self, source: Path, split: str, val: Path | None) -> Labels:
        """`val` is the source of the validation set, whether or not that is read."""
        notes = Counter[str]()
        samples = self.layout.select(source, split, notes)
        is_wider = source.is_dir() or includes_validation(source)
        if split == 'train' and is_wider and val and val != source and not is_coco_file(val):
            held = {sample.image for sample in self.layout.select(val, 'val', Counter())}
            samples = [sample for sample in samples if sample.image not in held]
        _refuse_names_that_are_not_text(self.root, samples)
        if not any(sample.label for sample in samples):
            raise ValueError(f'{source} leads to no images with {self.kind.title} labels for {split} in {self.root}.')

        wanted, held_out = {sample.image for sample in samples}, self.options.held_out
        if split == 'train' and self.options.val_is_enough and not is_test_set(wanted, held_out):
            wanted = hold_out(wanted, held_out, source)
        parsed = self._cached(source, split, samples, wanted)
        self.remarks += [f'{split}: {count} {note}' for note, count in (notes + Counter(parsed.notes)).items()]
        problems = {sample.image: sample.problem for sample in samples if sample.problem}
        return Labels(source, parsed.coco, KnownImages(self.root, [sample.image for sample in samples], problems))

    def count_unused(self, splits: Iterable[Labels]) -> None:
        """Such as a test set, or images that were labelled after the lists were made."""
        if unused := self.layout.labelled_except(image.file_name for one in splits for image in one.coco.images):
            self.remarks.append(f'{len(unused)} labelled images are in neither split, such as {unused[0]}')

    def _refuse_labels_beside(self, train: Path) -> None:
        """Beside car and bus, a folder called train is no split. Beside holdout, it is."""
        if others := self.layout.labelled_except(one.image for one in self.layout.select(train, 'train', Counter())):
            raise ValueError(
                f'{self.root} has no validation set, and {len(others)} labelled images outside {train.name}/, such as '
                f'{others[0]}. Which are the splits? {FLAGS} To use all the images, give --train-ann the whole folder.'
            )

    def _training_source(self) -> Path | None:
        return named_source(self.root, self.options.train_ann) or the_only(self.root, self.layout.training_sources())

    def _cached(self, source: Path, split: str, samples: list[Sample], wanted: set[str]) -> _Parsed:
        """A run asks for its data several times, and opening every file is most of the work."""
        reader = self.kind(self.root, self.files, source if is_yaml_name(source) else self.yaml)
        read = [sample for sample in samples if sample.image in wanted]
        stamps = [(_label_stamp(self.root, one.label), stamp(os.path.join(self.root, one.image))) for one in read]
        purpose = repr(('labels', self.root, self.kind.title, source, split, len(read) == len(samples)))
        with cache_entry(purpose, digest(samples, read, stamps, vars(reader)), [source]) as entry:
            if not (file := entry / 'labels.json').exists():
                write_whole(file, msgspec.json.encode(_parse(self.root, samples, wanted, reader)))
            return msgspec.json.decode(file.read_bytes(), type=_Parsed)


def _refuse_names_that_are_not_text(root: Path, samples: list[Sample]) -> None:
    """An archive from another system unpacks to such names, and no annotation file can hold them."""
    for name in (name for sample in samples for name in (sample.image, sample.label)):
        try:
            name.encode()
        except UnicodeEncodeError:
            raise ValueError(
                f'{root}: the name {os.fsencode(name)!r} is not UTF-8. Rename it, as convmv does.'
            ) from None


def _label_stamp(root: Path, label: str) -> tuple[int, ...]:
    """An edit often keeps a label file's size, and a copy may keep its time of modification, but not that of change."""
    if not label:
        return ()
    status = os.stat(os.path.join(root, label))
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _parse(root: Path, samples: list[Sample], wanted: Container[str], reader: Reader) -> _Parsed:
    """An image that is not `wanted` is only listed."""
    coco, notes = Coco([], []), Counter[str]()
    for sample in tqdm(samples, 'Reading', unit='file', delay=1, leave=False, disable=None):
        coco.images.append(image := Image(sample.image, sample.image))
        if sample.image not in wanted:
            continue
        labels = reader.read(root / sample.label, root / sample.image) if sample.label else ImageLabels([])
        has_size = labels.width > 0 and labels.height > 0
        image.width, image.height = (labels.width, labels.height) if has_size else upright_size(root / sample.image)
        for annotation in labels.objects:
            annotation.image_id, annotation.category_id = image.id, plain_name(annotation.category_id)
            if annotation.ignore:
                notes['difficult objects, which count neither as found nor as missed'] += 1
        coco.annotations += labels.objects
        notes.update(labels.notes)

    met = sorted({str(annotation.category_id) for annotation in coco.annotations}, key=_alphabetical)
    numbers = {
        name: number for number, name in enumerate(dict.fromkeys([*map(plain_name, reader.declared_classes()), *met]))
    }
    coco.categories = [Category(number, name) for name, number in numbers.items() if name]
    for annotation in coco.annotations:
        annotation.category_id = numbers[str(annotation.category_id)]
    return _Parsed(coco, notes)


def _alphabetical(name: str) -> tuple[str, str]:
    """Whatever the case, and with 2 before 10."""
    return re.sub(r'\d+', lambda digits: digits[0].zfill(20), name.casefold()), name
