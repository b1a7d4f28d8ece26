"""From a user's folder to canonical train and val files in the cache. The folder is only read."""

import gc
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import msgspec

from ..files import write_whole
from ..plurals import counted
from .as_trained import as_trained, check_val_is_unseen
from .cache import cache_entry, digest, stamp
from .classes import with_classes
from .fingerprints import joined
from .formats import data_folder, read_labels
from .image_check import Loaded, decoder_versions
from .image_reader import STOCK_LOADING
from .listing import list_files
from .options import DataOptions
from .records import NOTHING, Coco
from .splits import Labels, make_splits

FOLDER_ALIASES = 8  # a link's name may be what tells the split, or that these are the images


class Contents(msgspec.Struct):
    """What a config has to be fit for in one split.

    Attributes:
        most_objects: In one image.
        thinnest: The file, width and height of the image whose sides differ most.
        channels: A file for each number of channels that the loader gave.
        marks: Of all the image files, as in `fingerprints.py`.
    """

    most_objects: int
    without_objects: int
    without_masks: int
    thinnest: tuple[str, float, float]
    channels: dict[int, str]
    marks: str


class Prepared(msgspec.Struct):
    """`train` and `val` are the canonical files, whose image paths are relative to `root`.

    `sources`, the user's annotation files, and `contents` are by split. `held_out` describes a seeded split.
    `format` and `yaml` are as in `DataOptions`, and None for COCO files.
    """

    root: str
    train: str | None
    val: str
    classes: tuple[str, ...]
    sources: dict[str, str]
    contents: dict[str, Contents]
    held_out: str | None
    summary: str
    format: str | None = None
    yaml: str | None = None


def prepare(folder: str | Path, options: DataOptions, loading: Mapping = STOCK_LOADING) -> Prepared:
    """Checks the images with `loading`, a pipeline's first step.

    Raises:
        ValueError: The data cannot be trusted. The message names the file and the record.
    """
    root = data_folder(folder)
    if (given := Path(folder).expanduser()).is_file():
        options = replace(options, yaml=given.absolute())
    with _without_garbage_collection():
        files = list_files(root, FOLDER_ALIASES)
        reading = read_labels(root, files, as_trained(root, files, options))
        labels = reading.labels
        settled = replace(options, format=reading.format, yaml=reading.yaml)
        # These change nothing once the labels are read, so they make no other cache entry.
        settled = replace(settled, train_ann=None, val_ann=None, trained_on=None)
        settled = replace(settled, trained_images=None, val_is_trained=False)
        first = next(iter(labels.values()))
        settled = with_classes(settled, first.coco, first.source)
        if options.scoring_only and 'val' in labels and not options.min_boxes:
            labels.pop('train', None)
        sources = [one.source for one in labels.values()]
        purpose = repr((root, list(labels), sources, settled, loading))
        with cache_entry(purpose, _version(root, labels, options.need_images), sources) as entry:
            prepared = _cached(entry) or _write(entry, root, labels, settled, loading)
    remarks = check_val_is_unseen(root, prepared.sources, prepared.contents['val'].marks, prepared.held_out, options)
    prepared.summary = '\n  '.join([prepared.summary, *reading.remarks, *remarks])
    return prepared


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """It would walk millions of records, again and again, and free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _version(root: Path, labels: dict[str, Labels], need_images: bool) -> str:
    """Changes with the records and with the files that they may name, and with nothing else in the folder."""
    records = [hashlib.sha256(msgspec.json.encode(one.coco)).digest() for one in labels.values()]
    paths = [path for one in labels.values() for path in one.finder.paths_that_matter()] if need_images else []
    return digest(records, paths, [stamp(os.path.join(root, path)) for path in paths], decoder_versions())


def _cached(entry: Path) -> Prepared | None:
    """None also if files were deleted from the entry, or it was moved here with its cache."""
    if not (entry / 'summary.json').exists():
        return None
    prepared = msgspec.json.decode((entry / 'summary.json').read_bytes(), type=Prepared)
    is_whole = all(
        Path(file).parent == entry and Path(file).exists() for file in (prepared.train, prepared.val) if file
    )
    return prepared if is_whole else None


def _write(entry: Path, root: Path, labels: dict[str, Labels], options: DataOptions, loading: Mapping) -> Prepared:
    classes = tuple(options.model_classes or ())
    splits = make_splits(labels, options, loading)
    lines, contents = splits.lines, {}
    for split, coco in splits.records.items():
        write_whole(entry / f'{split}.json', _encode(coco, splits.loaded))
        contents[split] = _contents(coco, splits.loaded)
        folders = sorted({os.path.dirname(image.file_name) + '/' for image in coco.images} - {'/'}) or ['./']
        place = ', '.join(folders if len(folders) <= 3 else [*folders[:3], '...'])
        images, boxes = counted(len(coco.images), 'image'), counted(len(coco.annotations), 'box')
        lines.append(f'{split}: {images} in {place} ({contents[split].without_objects} without objects), {boxes}')
    lines += [f'{count} {note}' for note, count in splits.notes.items() if count]
    heading = f'Data with {counted(len(classes), "class")}: {shorten(", ".join(classes), 300, placeholder=" ...")}'
    prepared = Prepared(
        root=str(root),
        train=str(entry / 'train.json') if 'train' in contents else None,
        val=str(entry / 'val.json'),
        classes=classes,
        sources={split: str(one.source) for split, one in labels.items()},
        contents=contents,
        held_out=splits.held_out,
        summary='\n  '.join([heading, *lines]),
        format=options.format,
        yaml=str(options.yaml) if options.yaml else None,
    )
    write_whole(entry / 'summary.json', msgspec.json.encode(prepared))
    return prepared


def _contents(coco: Coco, loaded: dict[str, Loaded]) -> Contents:
    objects = Counter(annotation.image_id for annotation in coco.annotations if not annotation.iscrowd)
    thinnest = max(coco.images, key=lambda image: max(image.width / image.height, image.height / image.width))
    return Contents(
        most_objects=max(objects.values(), default=0),
        without_objects=len(coco.images) - len(objects),
        without_masks=sum(annotation.segmentation is NOTHING for annotation in coco.annotations),
        thinnest=(thinnest.file_name, thinnest.width, thinnest.height),
        channels={loaded[image.file_name].channels: image.file_name for image in coco.images if loaded},
        marks=joined(loaded[image.file_name].mark for image in coco.images if loaded),
    )


def _encode(coco: Coco, loaded: dict[str, Loaded]) -> bytes:
    """ASCII, since pycocotools reads in the system's encoding. `info` makes the file change when an image does."""
    stamps = ' '.join(loaded[image.file_name].stamp for image in coco.images if loaded)
    info = dict(image_files=hashlib.sha256(stamps.encode()).hexdigest())
    head = json.dumps(msgspec.to_builtins(dict(info=info, images=coco.images, categories=coco.categories)))
    return b'%s, "annotations": %s}' % (head.removesuffix('}').encode(), msgspec.json.encode(coco.annotations))
