"""Finds the file of each image record, and checks that it is the picture that was labelled."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

import PIL.Image
from tqdm import tqdm

from .discovery import split_of, words
from .records import Image

USUAL_WORDS = {'images', 'image', 'imgs', 'img', 'jpeg', 'data', 'frames', 'photos', 'pictures'}
EXIF_ORIENTATION = 0x0112
LAST_BYTES = b'\xff\xd9', b'IEND\xaeB`\x82'  # of a whole JPEG, of a whole PNG


def _parts(path: str) -> list[str]:
    """A path as any system would understand it."""
    return unicodedata.normalize('NFC', path).replace('\\', '/').strip().casefold().split('/')


def _folder(path: str) -> str:
    return path.rpartition('/')[0]


def _rank(folder: str, source: str) -> tuple[bool, int, bool]:
    """How likely a folder is to hold an annotation file's images: by its name, its nearness and its split."""
    expected = USUAL_WORDS | set(words(source)) - {'annotations', 'labels', 'masks'}
    usual = all(word in expected or split_of(word) for word in words(folder))
    nearness = len(os.path.commonprefix([folder.split('/'), source.split('/')[:-1]]))
    return usual, nearness, usual and split_of(folder) is not None and split_of(folder) == split_of(source)


class ImageFinder:
    """Matches the names in an annotation file to the files of a folder, by the longest common ending."""

    def __init__(self, root: Path, files: list[str]) -> None:
        self.root = root
        self.by_name: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
        for file in files:
            parts = _parts(file)
            self.by_name[parts[-1]].append((parts, file))
        self.folders = {parts[-2] for named in self.by_name.values() for parts, _ in named if len(parts) > 1}

    def locate(self, images: list[Image], source: Path) -> None:
        """Rewrites each `file_name` as a path relative to the root."""
        own = os.path.relpath(source, self.root).replace(os.sep, '/')
        options = [self._candidates(image.file_name or image.coco_url or '') for image in images]
        ranks = {folder: _rank(folder, own) for folder in {_folder(file) for files in options for file in files}}
        best = [max((ranks[_folder(file)] for file in files), default=None) for files in options]
        # Masks, previews and other splits reuse file names. Such a folder never stands in for a missing image.
        namesakes = {
            _folder(file) for files, top in zip(options, best) for file in files if ranks[_folder(file)] != top
        }
        if any(own_split for *_, own_split in ranks.values()):
            named = set(map(split_of, {_folder(image.file_name.replace('\\', '/')) for image in images})) | {
                None,
                split_of(own),
            }
            namesakes |= {folder for folder in ranks if split_of(folder) not in named}
        taken: dict[str, str] = {}
        for image, files, top in zip(images, options, best):
            name = image.file_name
            files = [file for file in files if ranks[_folder(file)] == top and _folder(file) not in namesakes]
            files = [file for file in files if file.endswith(name)] or files  # letter case decides last
            if not files and os.path.isfile(outside := source.parent / name) and (os.path.isabs(name) or '..' in name):
                files = [str(outside)]
            if not files:
                raise ValueError(f'{source}: image {image.id}, {name}, is not in {self.root}.')
            if len(files) > 1:
                raise ValueError(
                    f'{source}: image {image.id}, {name}, could be any of {", ".join(files)}. '
                    'Put its folder in file_name, or move the others away.'
                )
            if taken.setdefault(files[0], name) != name:
                raise ValueError(f'{source}: the only file that fits both {taken[files[0]]} and {name} is {files[0]}.')
            image.file_name = files[0]

    def _candidates(self, name: str) -> list[str]:
        wanted = _parts(name)
        if wanted[-1] not in self.by_name:
            wanted = _parts(unquote(name.partition('?')[0]))  # a URL
        depths = {
            file: len(os.path.commonprefix([parts[::-1], wanted[::-1]]))  # type: ignore[arg-type]
            for parts, file in self.by_name.get(wanted[-1], ())
        }
        # A folder that the name gives, and that exists here, has to match.
        least = max([1 + (len(wanted) > 1 and wanted[-2] in self.folders), *depths.values()])
        return [file for file, depth in depths.items() if depth == least]


def check_images(images: list[Image], root: Path, source: Path) -> None:
    """Reads each header. Sets the sizes, and refuses a file that is broken or has another size than was labelled."""
    for image in tqdm(images, f'Checking {source.name}', unit='image', delay=1, leave=False):
        try:
            stored, upright = _sizes(os.path.join(root, image.file_name))
        except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
            cause = 'it is empty or no picture' if isinstance(error, PIL.UnidentifiedImageError) else error
            raise ValueError(f'{source}: image {image.id}, {image.file_name}, cannot be read: {cause}.') from None
        if image.width and image.height and (image.width, image.height) != upright:
            cause = (
                'Its EXIF tag turns it, which the labelling tool ignored: remove the tag.'
                if (image.width, image.height) == stored
                else 'If it was resized after labelling, resize the boxes too.'
            )
            raise ValueError(
                f'{source}: image {image.id}, {image.file_name}, was labelled at {image.width:g}x{image.height:g} '
                f'but is {upright[0]}x{upright[1]}. {cause}'
            )
        image.width, image.height = upright


def _sizes(path: str) -> tuple[tuple[int, int], tuple[int, int]]:
    """Width and height as stored, and as the training pipeline will see them."""
    with open(path, 'rb') as file, PIL.Image.open(file) as picture:
        turned = 'exif' in picture.info and picture.getexif().get(EXIF_ORIENTATION) in (5, 6, 7, 8)
        file.seek(-8, os.SEEK_END)
        if not file.read().endswith(LAST_BYTES):
            picture.load()  # only decoding tells whether it is whole
        return picture.size, picture.size[::-1] if turned else picture.size
