"""Tells which format a folder's labels have, and reads them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from .coco_reader import read_coco
from .discovery import FLAGS, find_annotations, is_coco_file
from .image_finder import ImageFinder
from .options import DataOptions
from .per_image.label_folder import READERS, LabelFolder, formats_in
from .per_image.yolo_yaml import is_yaml_name, read_yaml
from .splits import Labels

FORMATS = ('coco', *READERS)


@dataclass
class Reading:
    """The labels by split, the options that lead to them again, and what to tell the user."""

    labels: dict[str, Labels]
    format: str | None = None
    yaml: Path | None = None
    remarks: list[str] = field(default_factory=list)


def data_folder(data: str | Path) -> Path:
    """The folder that `data` means: itself, or that of a YOLO data set's YAML."""
    path = Path(data).expanduser()
    if is_yaml_name(path) and path.is_file():
        return read_yaml(path.parent.resolve() / path.name).folder().resolve()
    if not path.is_dir():
        raise ValueError(f'{path.resolve()} is not a folder. Name the folder that holds the images and their labels.')
    return path.resolve()


def read_labels(root: Path, files: list[str], options: DataOptions) -> Reading:
    """A COCO file wins over other labels beside it, which are mostly what it was converted from."""
    if options.format not in (None, *FORMATS):
        raise ValueError(f'There is no format {options.format!r}. Choose from {", ".join(FORMATS)}.')
    named = [name for name in (options.train_ann, options.val_ann) if name]
    if yaml := next(filter(is_yaml_name, named), None):
        options = replace(options, yaml=options.yaml or yaml)
    if options.yaml:
        options = replace(options, format=options.format or 'yolo')
    names_other_labels = any(not is_coco_file(root / name if (root / name).exists() else Path(name)) for name in named)

    if options.format == 'coco' or not (options.format or names_other_labels):
        train, val = find_annotations(root, files, options)
        if train or val:
            labels = {
                split: _coco(root, files, one, options) for split, one in dict(train=train, val=val).items() if one
            }
            others = {} if options.format or named else formats_in(root, files)
            remarks = [
                f'passed over: the labels in {place}, which --format {name} reads' for name, place in others.items()
            ]
            return Reading(labels, remarks=remarks)
        if options.format:
            raise ValueError(f'{root} has no COCO annotation file: a .json with images, annotations and categories.')
    return _per_image(root, files, replace(options, format=options.format or _only_format(root, files)))


def _only_format(root: Path, files: list[str]) -> str:
    found = formats_in(root, files)
    if not found:
        raise ValueError(
            f'{root} has no labels: no COCO annotation file (a .json with images, annotations and categories), and no '
            'file for each image from YOLO (.txt), Pascal VOC (.xml) or labelme (.json).'
        )
    if len(found) > 1:
        candidates = '; '.join(f'{name} in {place}' for name, place in found.items())
        raise ValueError(
            f'{root} has labels of several formats: {candidates}. Choose with --format (in Python, format).'
        )
    return next(iter(found))


def _per_image(root: Path, files: list[str], options: DataOptions) -> Reading:
    folder = LabelFolder(root, files, options)
    train, val = folder.sources()
    if not train and (options.holdout or not val):
        raise ValueError(f'{root} has no training set. {FLAGS}')
    labels = {
        split: _coco(root, files, source, options) if is_coco_file(source) else folder.read(source, split, val)
        for split, source in dict(train=train, val=None if options.holdout else val).items()
        if source
    }
    if not options.scoring_only:
        folder.count_unused(labels.values())
    return Reading(labels, options.format, folder.yaml, folder.remarks)


def _coco(root: Path, files: list[str], source: Path, options: DataOptions) -> Labels:
    coco = read_coco(source)
    if not coco.images:
        raise ValueError(f'{source} lists no images.')
    for image in coco.images:
        if options.need_images and not image.file_name:
            raise ValueError(f'{source}: image {image.id} has no file_name.')
        image.file_name = image.file_name or f'image {image.id}'
    return Labels(source, coco, ImageFinder(root, files, source, (image.file_name for image in coco.images)))
