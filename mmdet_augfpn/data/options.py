"""What a user may say about a folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .trained_on import TrainedOn


@dataclass(frozen=True)
class DataOptions:
    """How to read a folder.

    Attributes:
        train_ann, val_ann: Where they cannot be told from their names: a COCO file or, for a format with a label file
            for each image, a folder, a list of images or a YOLO YAML.
        format: 'coco', 'yolo', 'voc' or 'labelme', where the folder has several.
        yaml: The YAML of a YOLO data set. To give it in place of the folder is the same.
        classes: Train and score only these. Images without them stay, as background.
        model_classes: The classes in label order, as of a checkpoint. By default `classes`, or the training file's.
        holdout: Validate on a seeded fifth of the training file, and leave the validation file alone.
        held_out: The images that such a split held out before, as `Prepared` gave them. They stay the
            validation set, so that adding images never moves one that was trained on into it.
        trained_on: The data of the model that is to be scored. Where the folder has that format and those files,
            they are read, since others may split the images in another way.
        trained_images: The fingerprint of a model's training set. Validation images are looked up in it; '' skips that.
        val_is_trained: That training was validated mostly on its own images, as YOLO's coco128 is. Only stored.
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
    format: str | None = None
    yaml: str | Path | None = None
    trained_on: TrainedOn | None = None
    trained_images: str | None = None
    val_is_trained: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.classes, str):  # one name, and not its letters
            object.__setattr__(self, 'classes', (self.classes,))

    @property
    def knows_classes(self) -> bool:
        return bool(self.model_classes or self.classes)

    @property
    def val_is_enough(self) -> bool:
        """Whether nothing is needed from the training labels, if there are validation labels."""
        return self.scoring_only and self.knows_classes and not self.holdout and not self.min_boxes
