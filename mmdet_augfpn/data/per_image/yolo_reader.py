"""YOLO: a text file an image, with a row an object, in fractions of the upright image."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..image_reader import upright_size
from ..records import Annotation
from ..text_files import read_lines, read_text
from .reader import ImageLabels, Reader, boxed, outlined
from .yolo_yaml import read_yaml

_NAMES_FILE = re.compile(r'(.*/)?(_?classes\.txt|labels\.txt|_darknet\.labels|[^/]*\.names)', re.IGNORECASE)
_ROW = 'A row is a class number, then x, y of the centre, width and height, or x, y of three or more corners'
FURTHEST_OUTSIDE = 1.0  # in images: a number that far out is in pixels or per cent, or a keypoint's flag


class YoloReader(Reader):
    """The YAML names the classes. Without one, the list nearest to a label file does; without any, the numbers."""

    title, suffix, images_come_first = 'YOLO', '.txt', True
    marker = re.compile(rb'(?m)^\W{0,4}\d+(\.\d*(e[+-]\d+)?)?([ \t,;]+-?[\d.][\d.e+-]*){4}')

    def __init__(self, root: Path, files: list[str], yaml: Path | None) -> None:
        described = read_yaml(yaml) if yaml else None
        self.has_keypoints = bool(described and described.has_keypoints)
        self.names: dict[Path, dict[int, str]]  # by the file that gives them
        if described and described.names:
            self.names = {described.path: described.names}
        else:
            lists = [root / file for file in files if _NAMES_FILE.fullmatch(file) and not self.recognises(root / file)]
            self.names = {path: dict(enumerate(read_lines(path))) for path in lists}
        self._by_folder: dict[Path, Path | None] = {}

    def read(self, label: Path, image: Path) -> ImageLabels:
        width, height = upright_size(image)
        if (folder := label.parent) not in self._by_folder:
            self._by_folder[folder] = self._names_file(folder)
        names_file, objects = self._by_folder[folder], []
        for number, line in enumerate(read_text(label).splitlines(), 1):
            if not (row := line.partition('#')[0].split()):
                continue
            try:
                name = self._name(row[0], names_file)
                values = _fractions(row[1:5] if self.has_keypoints else row[1:])
            except ValueError as error:
                raise ValueError(f'{label}, line {number}, {line.strip()!r:.80}: {error}.') from None
            objects.append(_object(name, f'{label.name}, line {number}', values, width, height))
        notes = [] if names_file else ['objects go by their numbers: no YAML or classes.txt has names'] * len(objects)
        return ImageLabels(objects, width, height, notes)

    def declared_classes(self) -> list[str]:
        return [name for file in dict.fromkeys(self._by_folder.values()) if file for name in self.names[file].values()]

    def _names_file(self, folder: Path) -> Path | None:
        """labelImg keeps a list in each folder, in the order in which the classes came up there."""
        above = [path for path in self.names if folder.is_relative_to(path.parent)]
        nearest = max((len(path.parts) for path in above), default=0)
        paths = [path for path in above if len(path.parts) == nearest] or list(self.names)
        if any(self.names[path] != self.names[paths[0]] for path in paths):
            raise ValueError(
                f'The classes of {folder} could be those of {" or ".join(map(str, paths[:10]))}. '
                'Keep one of these, or write a YAML with names and pass that as --data.'
            )
        return paths[0] if paths else None

    def _name(self, word: str, names_file: Path | None) -> str:
        if not (index := _number(word)).is_integer() or index < 0:
            raise ValueError(_ROW)
        if names_file is None:
            return str(int(index))
        if not (name := self.names[names_file].get(int(index))):
            raise ValueError(
                f'{names_file} has no class {word}; it names {len(self.names[names_file])}, counted from 0'
            )
        return name


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(f'{word!r:.40} is not a number. {_ROW}') from None


def _fractions(words: Sequence[str]) -> list[float]:
    values = list(map(_number, words))
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f'it has {len(values) + 1} numbers. {_ROW}')
    if not all(-FURTHEST_OUTSIDE < value < 1 + FURTHEST_OUTSIDE for value in values):
        raise ValueError("YOLO's numbers are fractions of the image, from 0 to 1. Keypoints need kpt_shape in the YAML")
    return values


def _object(name: str, place: str, fractions: list[float], width: int, height: int) -> Annotation:
    if len(fractions) > 4:
        sides = (width, height) * (len(fractions) // 2)
        return outlined(name, place, [[round(value * side, 2) for value, side in zip(fractions, sides)]])
    x, y, w, h = fractions
    edges = (x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height
    return boxed(name, place, *(round(edge, 2) for edge in edges))  # six decimals put an edge a hair outside the image
