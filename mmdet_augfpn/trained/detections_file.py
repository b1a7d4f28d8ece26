"""Saves detections as pictures, videos and JSON, each as soon as it is found."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

from mmdet.structures.mask import encode_mask_results
from tqdm import tqdm

from ..pictures.detections import annotated_frame, draw_detections
from ..pictures.pixels import viewable
from .detect import Detected, Failed, cause_of, detect_in_files
from .overlap import in_background
from .predictor import Predictor
from .video import VideoWriter, is_video_name

_LONGEST_NAME = 255  # bytes, on the usual file systems


def picture_names(paths: Sequence[Path], out: Path, tag: str) -> dict[Path, Path]:
    """Where each image's picture goes: its place among the inputs, so that equal names do not collide."""
    folders = {path: Path(os.path.abspath(path)).parent for path in paths}
    common = os.path.commonpath(list(folders.values()))
    return {path: out / folder.relative_to(common) / _tagged(path.name, tag) for path, folder in folders.items()}


def _tagged(name: str, tag: str) -> str:
    if len(os.fsencode(f'{name}.{tag}')) > _LONGEST_NAME:
        name = f'{name[:50]}-{sha256(os.fsencode(name)).hexdigest()[:12]}'
    return f'{name}.{tag}'


def save_detections(
    predictor: Predictor, paths: Sequence[Path], out: Path, min_score: float | None = None
) -> list[Failed]:
    """Writes an annotated copy of each image and video, and `out`/detections.json. Returns the files that failed."""
    results = detect_in_files(predictor, paths, predictor.min_score if min_score is None else min_score)
    total = None if any(map(is_video_name, paths)) else len(paths)
    with closing(results), closing(_Saver(paths, out, predictor.classes)) as saver, in_background(saver.save) as save:
        for result in tqdm(results, 'Detecting', total, unit=' pictures', disable=None):
            save(result)
    return list(saver.failures.values())


class _Saver:
    """Takes the results in the order of the files. Closed early, it leaves whole files with what it has been given."""

    def __init__(self, paths: Sequence[Path], out: Path, classes: Sequence[str]) -> None:
        self.classes = classes
        self.pictures = picture_names(paths, out, 'detections.jpg')
        self.videos = picture_names(paths, out, 'detections.mp4')
        self.records = _JsonList(out / 'detections.json')
        self.open_videos: dict[Path, VideoWriter] = {}
        self.failures: dict[Path, Failed] = {}

    def save(self, result: Detected | Failed) -> None:
        if isinstance(result, Failed):
            self.records.append(dict(file=str(result.path), error=result.cause))
            self._note(result)
            return
        self.records.append(_record(result, self.classes))
        with self._noting_errors(result.picture.path):
            self._draw(result)

    def close(self) -> None:
        self._close_video()
        self.records.close()

    def _draw(self, result: Detected) -> None:
        path, frame, pixels = result.picture.path, result.picture.frame, viewable(result.picture.pixels)
        if frame is None:
            draw_detections(pixels, result.found, self.classes, self.pictures[path])
            return
        if path not in self.open_videos:
            self._close_video()
            self.open_videos[path] = VideoWriter(self.videos[path], frame.rate)
        self.open_videos[path].write(annotated_frame(pixels, result.found, self.classes))

    def _close_video(self) -> None:
        if self.open_videos:
            path, video = self.open_videos.popitem()
            with self._noting_errors(path):
                video.close()

    @contextmanager
    def _noting_errors(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            self._note(Failed(path, f'it was not drawn ({cause_of(error)})'))

    def _note(self, failure: Failed) -> None:
        if failure.path not in self.failures:
            self.failures[failure.path] = failure
            tqdm.write(f'{failure.path}: {failure.cause}', sys.stderr)


class _JsonList:
    """A JSON list with a record on each line. Without records there is no file."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.file, self.is_empty = path, path.open('x', encoding='ascii'), True

    def append(self, record: dict) -> None:
        self.file.write(('[\n' if self.is_empty else ',\n') + json.dumps(record))
        self.is_empty = False

    def close(self) -> None:
        with self.file:
            self.file.write('\n]\n')
        if self.is_empty:
            self.path.unlink()


def _record(result: Detected, classes: Sequence[str]) -> dict:
    picture, found = result
    objects = [
        dict(label=classes[label], score=round(score, 4), box=[round(value, 2) for value in box])
        for box, label, score in zip(found.bboxes.tolist(), found.labels.tolist(), found.scores.tolist())
    ]
    for one, mask in zip(objects, encode_mask_results(found.masks.numpy()) if 'masks' in found else ()):
        one['mask'] = dict(size=mask['size'], counts=mask['counts'].decode())
    height, width = picture.pixels.shape[:2]
    moment = dict(frame=picture.frame.number, time=round(picture.frame.seconds, 3)) if picture.frame else {}
    return dict(file=str(picture.path), **moment, width=width, height=height, detections=objects)
