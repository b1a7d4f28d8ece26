"""What a user may say about a folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DataOptions:
    """How to read a folder.

    Attributes:
        train_ann, val_ann: Annotation files, where they cannot be told from their names.
        classes: Train and score only these. Images without them stay, as background.
        model_classes: The classes in label order, as of a checkpoint. By default `classes`, or the training file's.
        holdout: Validate on a seeded fifth of the training file, and leave the validation file alone.
        held_out: The images that such a split held out before, as `Prepared` gave them. They stay the
            validation set, so that adding images never moves one that was trained on into it.
        min_boxes: Score only the classes that have this many training boxes.
        need_images: False reads the annotations alone.
        scoring_only: Read and check only the validation images and their annotations.
    """

    train_ann: str | Path | None = None
    val_ann: str | Path | None = None
    classes: Sequence[str] | None = None
    holdout: bool = False
    min_boxes: int = 0
    need_images: bool = True
    scoring_only: bool = False
    held_out: str | None = None
    model_classes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.classes, str):  # one name, and not its letters
            object.__setattr__(self, 'classes', (self.classes,))
