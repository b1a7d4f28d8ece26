"""From a user's folder to canonical train and val files in a cache. The folder is only read."""

import gc
import hashlib
import json
import os
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock
from platformdirs import user_cache_path

from ..files import write_whole
from .canonical import canonical, class_names
from .discovery import FLAGS, find_annotations, list_files
from .images import ImageFinder, check_images
from .records import NO_MASK, Coco, read_coco

VAL_SHARE = 0.2


@dataclass(frozen=True)
class DataOptions:
    """How to read a folder.

    Attributes:
        train_ann, val_ann: Annotation files, where they cannot be told from their names.
        classes: The classes in label order, as of a checkpoint. By default, the training file's.
        holdout: Validate on a seeded fifth of the training file, and leave the validation file alone.
        min_boxes: Score only the classes that have this many training boxes.
        need_images: False reads the annotations alone.
    """

    train_ann: str | Path | None = None
    val_ann: str | Path | None = None
    classes: tuple[str, ...] | None = None
    holdout: bool = False
    min_boxes: int = 0
    need_images: bool = True


class Prepared(msgspec.Struct):
    """Image paths in the files `train` and `val` are relative to `root`."""

    root: str
    train: str | None
    val: str
    classes: tuple[str, ...]
    without_masks: int
    summary: str


def prepare(folder: str | Path, options: DataOptions) -> Prepared:
    """Raises a ValueError that names the file and the record if the data cannot be trusted."""
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise ValueError(f'{root} is not a folder. Name the folder that holds the images and the COCO annotations.')
    files = list_files(root)
    sources = find_annotations(root, files, _named(root, options.train_ann), _named(root, options.val_ann))
    pictures = [file for file in files if not file.lower().endswith(('.json', '.txt', '.xml', '.py', '.log', '.pth'))]
    stamps = {file: f'{(status := os.stat(f"{root}/{file}")).st_size} {status.st_mtime_ns}' for file in pictures}

    cache = Path(os.environ.get('AUGFPN_CACHE') or user_cache_path('mmdet-augfpn')).absolute()
    out = cache / _fingerprint(root, stamps, sources, options)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(out / 'lock'):  # of several ranks, one does the work
        if not (out / 'prepared.json').exists():
            gc.disable()  # it would walk millions of records, again and again, and free none
            try:
                write_whole(out / 'prepared.json', msgspec.json.encode(_convert(root, stamps, sources, options, out)))
            finally:
                gc.enable()
    return msgspec.json.decode((out / 'prepared.json').read_bytes(), type=Prepared)


def _named(root: Path, name: str | Path | None) -> Path | None:
    if name is None:
        return None
    for path in (root / name, Path(name).absolute()):
        if path.is_file():
            return path.parent.resolve() / path.name
    raise ValueError(f'There is no annotation file {name}, neither in {root} nor in the current folder.')


def _fingerprint(root: Path, stamps: dict[str, str], sources: tuple, options: DataOptions) -> str:
    """Changes with the annotations, the images' sizes and times, the options and the rules in this package."""
    digest = hashlib.sha256(repr((root, stamps, sources, options)).encode())
    for path in (*filter(None, sources), *sorted(Path(__file__).parent.glob('*.py'))):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _convert(root: Path, stamps: dict[str, str], sources: tuple, options: DataOptions, out: Path) -> Prepared:
    train_file, val_file = sources[0], None if options.holdout else sources[1]
    if not train_file and not val_file:
        raise ValueError(f'{root} has no training file to hold images out of. {FLAGS}')
    finder, notes, classes = ImageFinder(root, list(stamps)), Counter[str](), options.classes
    splits: dict[str, Coco] = {}
    for split, source in dict(train=train_file, val=val_file).items():
        if source:
            coco = read_coco(source)
            if not coco.images:
                raise ValueError(f'{source} lists no images.')
            if options.need_images:
                finder.locate(coco.images, source)
                check_images(coco.images, root, source)
            elif not all(image.width and image.height for image in coco.images):
                raise ValueError(f'{source} does not give the size of every image.')
            classes = classes or tuple(class_names(coco))
            splits[split] = canonical(coco, source, classes, notes)
    assert classes is not None

    lines = [f'{split} from {source}' for split, source in zip(('train', 'val'), (train_file, val_file)) if source]
    if train_file and all(annotation.iscrowd for annotation in splits['train'].annotations):
        raise ValueError(f'{train_file} has nothing to train on: no boxes, or only ones with iscrowd 1.')
    if not val_file:
        splits['train'], splits['val'] = _hold_out(splits['train'], train_file)
        lines.append(f'val is a seeded split: {VAL_SHARE:.0%} of those images')
    elif train_file:
        shared = {image.file_name for image in splits['train'].images} & {i.file_name for i in splits['val'].images}
        notes['images in both train and val, which flatters the score'] += len(shared) * options.need_images
    if options.min_boxes and train_file:
        counts = Counter(a.category_id for a in splits['train'].annotations if not a.iscrowd)
        splits['val'].annotations = [a for a in splits['val'].annotations if counts[a.category_id] >= options.min_boxes]
        lines.append(f'scored on the {sum(n >= options.min_boxes for n in counts.values())} most frequent classes')

    for split, coco in splits.items():
        write_whole(out / f'{split}.json', _encode(coco, stamps))
        empty = len(coco.images) - len({annotation.image_id for annotation in coco.annotations})
        folders = sorted({os.path.dirname(image.file_name) + '/' for image in coco.images} - {'/'}) or ['./']
        place = ', '.join(folders[:3]) + ', ...' * (len(folders) > 3)
        lines.append(
            f'{split}: {len(coco.images)} images in {place} ({empty} without objects), {len(coco.annotations)} boxes'
        )
    lines += [f'{count} {note}' for note, count in notes.items() if count]
    return Prepared(
        root=str(root),
        train=str(out / 'train.json') if train_file else None,
        val=str(out / 'val.json'),
        classes=classes,
        without_masks=sum(a.segmentation is NO_MASK for coco in splits.values() for a in coco.annotations),
        summary='\n  '.join([f'Data with {len(classes)} classes:', *lines]),
    )


def _encode(coco: Coco, stamps: dict[str, str]) -> bytes:
    """ASCII, since pycocotools reads in the system's encoding."""
    info = dict(
        image_files=hashlib.sha256(' '.join(stamps.get(i.file_name, '') for i in coco.images).encode()).hexdigest()
    )
    head = json.dumps(msgspec.to_builtins(dict(info=info, images=coco.images, categories=coco.categories)))
    return b'%s, "annotations": %s}' % (head[:-1].encode(), msgspec.json.encode(coco.annotations))


def _hold_out(coco: Coco, source: Path) -> tuple[Coco, Coco]:
    """Splits by file name, so the order of the records does not matter."""
    if len(coco.images) < 2:
        raise ValueError(f'{source} has one image, which cannot be split into train and val.')
    ordered = sorted(coco.images, key=lambda image: image.file_name)
    held = {image.id for image in random.Random(0).sample(ordered, max(1, round(len(ordered) * VAL_SHARE)))}
    train, val = (
        Coco(
            [image for image in coco.images if (image.id in held) == is_val],
            coco.categories,
            [annotation for annotation in coco.annotations if (annotation.image_id in held) == is_val],
        )
        for is_val in (False, True)
    )
    return train, val
