"""Reads a folder as a model's training did. One rule serves checkpoints, stored configs and ONNX files."""

from dataclasses import replace
from pathlib import Path

from .discovery import named_source
from .options import DataOptions
from .per_image.label_folder import formats_in
from .trained_on import is_outside


def as_trained(root: Path, files: list[str], options: DataOptions) -> DataOptions:
    """With the format and the files of `options.trained_on`, as far as the folder has them. The user's word wins."""
    before = options.trained_on
    if before is None or options.val_ann or options.format not in (None, before.format or 'coco'):
        return options
    if before.format and before.format not in formats_in(root, files):
        return options
    yaml = before.find(root, before.yaml)
    if options.yaml and named_source(root, options.yaml) != named_source(root, yaml):
        return options
    return replace(
        options,
        format=options.format or before.format,
        yaml=yaml,
        train_ann=options.train_ann or before.find(root, before.train_ann),
        val_ann=before.find(root, before.val_ann),
    )


def refuse_to_score_trained_images(root: Path, options: DataOptions) -> None:
    """For a folder that shows no validation set. It may be the training data, whose validation set lay outside."""
    before = options.trained_on
    if before and not options.holdout and is_outside(before.val_ann) and before.find(root, before.train_ann):
        raise ValueError(
            f'{root} has no validation set, and may be what the model was trained on: it was validated on a file '
            'outside its data. Name the annotations to score on with --val-ann (in Python, val_ann).'
        )
