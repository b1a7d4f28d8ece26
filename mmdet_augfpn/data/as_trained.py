"""Reads a folder as a model's training did. One rule serves checkpoints, stored configs and ONNX files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .discovery import named_source
from .fingerprints import overlap
from .options import DataOptions
from .per_image.label_folder import formats_in
from .per_image.yolo_yaml import is_yaml_name
from .trained_on import TrainedOn

_ADVICE = 'Name the annotations to score on with --val-ann (in Python, val_ann).'


def as_trained(root: Path, files: list[str], options: DataOptions) -> DataOptions:
    """With the format and the splits of `options.trained_on`, as far as the folder has them. The user's word wins."""
    before = options.trained_on
    if before is None or _asks_for_other_labels(root, options, before):
        return options
    if before.format and before.format not in formats_in(root, files):
        return options
    options = replace(options, format=options.format or before.format, yaml=before.find(root, before.yaml))

    train, val = before.find(root, before.train_ann), before.find(root, before.val_ann)
    has_both = train is not None and (val is not None or before.val_ann is None)
    if not has_both or named_source(root, options.train_ann) not in (None, named_source(root, train)):
        return options
    train, val = (None if path == options.yaml else path for path in (train, val))  # a YAML is asked in any case
    return replace(options, train_ann=train, val_ann=options.val_ann or val)


def _asks_for_other_labels(root: Path, options: DataOptions, before: TrainedOn) -> bool:
    yamls = [name for name in (options.yaml, options.train_ann, options.val_ann) if name and is_yaml_name(name)]
    own_yaml = named_source(root, before.find(root, before.yaml))
    is_other_yaml = any(named_source(root, name) != own_yaml for name in yamls)
    return is_other_yaml or options.format not in (None, before.format or 'coco')


def check_val_is_unseen(
    root: Path, sources: Mapping[str, str], marks: str, held_out: str | None, options: DataOptions
) -> list[str]:
    """Refuses validation images that are mostly the model's training images, unless they were chosen.

    The arguments are as in `Prepared`. Returns what the summary should say.
    """
    before, source = options.trained_on, sources.get('val') or sources['train']
    found = overlap(marks, options.trained_images or '')
    finding = f'the model was trained on {found.trained} of {found.checked} validation images that were checked'
    if before and not _is_chosen(root, source, held_out, options, before):
        if found.is_most:
            raise ValueError(f'{source}: {finding}. {_ADVICE}')
        knows_only_names = options.trained_images is None
        is_the_training_file = 'val' not in sources and source == str(before.find(root, before.train_ann))
        if knows_only_names and before.val_ann and is_the_training_file:
            raise ValueError(f'{source} may be what the model was trained on, and has no validation set. {_ADVICE}')
    return [f'{finding}, which flatters the score'] if found.trained else []


def _is_chosen(root: Path, source: str, held_out: str | None, options: DataOptions, before: TrainedOn) -> bool:
    """Whether the user asked for these validation images: now, or for the model's training."""
    if options.val_ann or options.train_ann or options.holdout:
        return True
    if held_out:
        return held_out == before.held_out
    return before.val_is_trained and source == str(before.find(root, before.val_ann))
