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

EXIF_ORIENTATION = 0x0112
LAST_BYTES = dict(JPEG=b'\xff\xd9', PNG=b'IEND\xaeB`\x82')


def _parts(path: str) -> list[str]:
    """A path as any system would understand it."""
    return unicodedata.normalize('NFC', path).replace('\\', '/').strip().casefold().split('/')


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
        splits = {folder: split_of(folder) for folder in {os.path.dirname(f) for files in options for f in files}}
        # Splits often reuse file names. If this one has a folder of its own, another split's is no stand-in.
        barred = set(splits.values()) - {None, split_of(own)} if split_of(own) in set(splits.values()) - {None} else ()
        closeness = {
            folder: (
                split == split_of(own),
                len(set(words(folder)) & {*words(own), 'images'}),
                -folder.count('/'),
            )
            for folder, split in splits.items()
        }
        taken: dict[str, str] = {}
        for image, files in zip(images, options):
            name = image.file_name
            if barred and len(_parts(name)) == 1:
                files = [file for file in files if splits[os.path.dirname(file)] not in barred]
            if len(files) > 1:
                best = max(closeness[os.path.dirname(file)][:2] for file in files)
                files = [file for file in files if closeness[os.path.dirname(file)][:2] == best]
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
            wanted = _parts(unquote(name))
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
        except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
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
        if not file.read().endswith(LAST_BYTES.get(picture.format or '', b'')):
            picture.load()  # it may be cut short, or only carry a trailer
        return picture.size, picture.size[::-1] if turned else picture.size
