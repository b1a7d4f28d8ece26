"""What a model remembers of its data, so that it is never scored on images that it was trained on."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

import msgspec

from .seeded_split import NONE_HELD

OUTSIDE = '..'
"""Stands for a path outside the data's folder, where that path is not to be told."""


class TrainedOn(msgspec.Struct, frozen=True, omit_defaults=True):
    """`root` and the `DataOptions` of a training. Paths inside `root` are relative to it. ONNX files store this."""

    root: str | None = None
    format: str | None = None
    yaml: str | None = None
    train_ann: str | None = None
    val_ann: str | None = None
    classes: tuple[str, ...] | None = None
    held_out: str | None = None
    trained_images: str | None = None
    val_is_trained: bool = False

    @classmethod
    def of(cls, source: Mapping) -> 'TrainedOn':
        """From the `source` of a stored config."""
        return msgspec.convert(dict(source), cls)

    def as_options(self) -> dict:
        """The `DataOptions` that give the model's labels, and the validation images that it has never seen."""
        held_out = NONE_HELD if self.val_ann else self.held_out
        return dict(classes=self.classes, held_out=held_out, trained_images=self.trained_images, trained_on=self)

    def without_places(self) -> 'TrainedOn':
        """It says nothing of the machine that the data was on."""
        paths = dict(yaml=self.yaml, train_ann=self.train_ann, val_ann=self.val_ann)
        hidden = {name: OUTSIDE for name, path in paths.items() if is_outside(path)}
        return msgspec.structs.replace(self, root=None, **hidden)

    def find(self, root: Path, path: str | None) -> Path | None:
        """One of its paths, if the folder `root` has that too. What lies outside belongs to the very same folder."""
        if path is None or (is_outside(path) and str(root) != self.root):
            return None
        return root / path if (root / path).exists() else None


def is_outside(path: str | None) -> bool:
    parsed = PureWindowsPath(path or '')  # which knows both kinds of slash
    return bool(parsed.anchor) or OUTSIDE in parsed.parts
