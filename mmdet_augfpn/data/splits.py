"""From the records of a folder's annotation files to its checked and canonical splits."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from .canonical import canonical
from .image_check import Loaded, check_images
from .image_finder import ImageFinder, KnownImages, former_paths
from .options import DataOptions
from .records import Coco
from .seeded_split import NONE_HELD, describe, hold_out, is_test_set


@dataclass
class Labels:
    """What a reader got from `source`, and the means to find its images."""

    source: Path
    coco: Coco
    finder: ImageFinder | KnownImages


@dataclass
class Splits:
    """The canonical records by split, what each image file loads as, and what to tell the user."""

    records: dict[str, Coco] = field(default_factory=dict)
    loaded: dict[str, Loaded] = field(default_factory=dict)
    held_out: str | None = None
    lines: list[str] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)


def make_splits(labels: dict[str, Labels], options: DataOptions, loading: Mapping) -> Splits:
    """`labels` has 'train', 'val' or both. Without 'val', a seeded share of 'train' takes its place."""
    splits = Splits(lines=[f'{split} from {one.source}' for split, one in labels.items()])
    holds_out = 'val' not in labels
    held_out_only = holds_out and options.scoring_only and not options.min_boxes
    for split, one in labels.items():
        missing = _locate(one, may_be_missing=held_out_only) if options.need_images else {}
        files = {image.file_name for image in one.coco.images}
        if held_out_only and not options.holdout and is_test_set(files, options.held_out):
            split, holds_out, held_out_only = 'val', False, False
            splits.lines, splits.held_out = [f'val from {one.source}: all of it, as it has no split'], NONE_HELD
        held = hold_out(files, options.held_out, one.source) if holds_out else set()
        count = len(files)
        files = held if held_out_only else files
        if absent := sorted(files & missing.keys()):
            raise ValueError(missing[absent[0]])
        images = [image for image in one.coco.images if image.file_name in files]
        if options.need_images:
            splits.loaded |= check_images(images, one.finder.root, one.source, loading)
        elif not all(image.width and image.height for image in images):
            raise ValueError(f'{one.source} does not give the size of every image.')
        coco = canonical(one.coco, one.source, options, files, splits.notes)
        if holds_out:
            splits.records.update(train=_part(coco, files - held), val=_part(coco, held))
            splits.lines.append(f'val is a seeded split: {len(held)} of those {count} images')
            splits.held_out = describe(held)
        else:
            splits.records[split] = coco

    train, val = splits.records.get('train'), splits.records['val']
    if train and options.min_boxes:
        counts = Counter(one.category_id for one in train.annotations if not one.iscrowd)
        frequent = {category for category, count in counts.items() if count >= options.min_boxes}
        val.annotations = [one for one in val.annotations if one.category_id in frequent]
        val.categories = [replace(one, is_scored=one.id in frequent) for one in val.categories]
        splits.lines.append(f'scored on the {len(frequent)} most frequent classes')
    if options.scoring_only:
        splits.records.pop('train', None)
    elif train:
        if all(annotation.iscrowd for annotation in train.annotations):
            boxes = f'boxes of {options.classes!s:.300}' if options.classes else 'boxes'
            raise ValueError(
                f'{labels["train"].source} has nothing to train on: no {boxes}, or only ones with iscrowd 1.'
            )
        if options.need_images:
            shared = {image.file_name for image in train.images} & {image.file_name for image in val.images}
            splits.notes['images in both train and val, which flatters the score'] += len(shared)
    return splits


def _locate(labels: Labels, may_be_missing: bool) -> dict[str, str]:
    """Rewrites each `file_name` as a path relative to the root. Returns the error for each path that is not there.

    The seeded split goes by these paths, so a missing image still needs the path that it had.
    """
    found, problems = labels.finder.locate()
    former = former_paths(found, problems) if may_be_missing and problems else {}
    present, missing = set(found.values()), {}
    for image in labels.coco.images:
        name = image.file_name
        if name in problems:
            error = f'{labels.source}: {image.title} {problems[name]}.'
            if name not in former or former[name] in present:
                raise ValueError(
                    error + (f' In all, {len(problems)} images are not found.' if len(problems) > 1 else '')
                )
            missing[former[name]] = error
        image.file_name = found.get(name) or former[name]
    return missing


def _part(coco: Coco, files: set[str]) -> Coco:
    images = [image for image in coco.images if image.file_name in files]
    ids = {image.id for image in images}
    return Coco(images, coco.categories, [one for one in coco.annotations if one.image_id in ids])
