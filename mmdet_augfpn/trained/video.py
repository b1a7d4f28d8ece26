"""Reads and writes videos frame by frame, with the FFmpeg that OpenCV brings."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

SUFFIXES = (
    *('.mp4', '.m4v', '.mov', '.3gp', '.avi', '.mkv', '.webm', '.ogv', '.wmv', '.flv'),
    *('.mpg', '.mpeg', '.mts', '.m2ts', '.mjpeg', '.mjpg'),
)
USUAL_RATE = 25.0  # for a file that states none
HIGHEST_RATE = 1000
LEAST_SHARE = 0.9  # of its stated length, that a whole video has: some formats only estimate it


class Frame(NamedTuple):
    number: int
    """From 0."""
    seconds: float
    rate: float
    """The video's frames a second."""


def is_video_name(name: str | Path) -> bool:
    return str(name).lower().endswith(SUFFIXES)


def read_frames(path: Path) -> Iterator[tuple[Frame, np.ndarray]]:
    """Each frame, upright and as 8-bit BGR. A video that is cut short raises a ValueError after its last one."""
    if not path.is_file():
        raise ValueError('it cannot be opened (No such file)')
    video = _open(path)
    try:
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store an upright video on its side
        rate, stated = video.get(cv2.CAP_PROP_FPS), video.get(cv2.CAP_PROP_FRAME_COUNT)
        rate = rate if 0 < rate <= HIGHEST_RATE else USUAL_RATE
        count, seconds = 0, 0.0
        while (pixels := video.read()[1]) is not None:
            stamp = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
            seconds = stamp if stamp > seconds or count == 0 else seconds + 1 / rate  # not all frames have a stamp
            yield Frame(count, seconds, rate), pixels
            count += 1
    finally:
        video.release()
    if count == 0:
        raise ValueError('it is damaged, or no video that OpenCV can read')
    if max(count, seconds * rate + 1) < LEAST_SHARE * stated - 1:
        raise ValueError(f'it is cut short or damaged: only {count} of its {stated:.0f} frames can be read')


class VideoWriter:
    """Writes MPEG-4, the one common codec that every build of OpenCV can encode. Frames have the first one's size."""

    def __init__(self, path: Path, rate: float) -> None:
        self.path, self.rate, self.count = path, rate, 0
        self.file = cv2.VideoWriter()

    def write(self, bgr: np.ndarray) -> None:
        height, width = bgr.shape[:2]
        even = cv2.copyMakeBorder(bgr, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)  # as the codec needs
        if self.count == 0:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            codec, size = cv2.VideoWriter.fourcc(*'mp4v'), (even.shape[1], even.shape[0])
            self.file.open(_name_for_opencv(self.path), cv2.CAP_FFMPEG, codec, self.rate, size)
        self.file.write(even)
        self.count += 1

    def close(self) -> None:
        """Raises an OSError unless every frame is in the file. OpenCV itself says nothing, even of a full disk."""
        self.file.release()
        if _open(self.path).get(cv2.CAP_PROP_FRAME_COUNT) != self.count:
            self.path.unlink(missing_ok=True)
            raise OSError('the disk is full, or OpenCV cannot encode frames of this size')


def _open(path: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(_name_for_opencv(path), cv2.CAP_FFMPEG)


def _name_for_opencv(path: Path) -> str:
    """Absolute, since FFmpeg takes the start of 12:30.mp4 for a protocol. OpenCV crashes on a name that is not text."""
    name = os.path.abspath(path)
    try:
        name.encode()
    except UnicodeEncodeError:
        raise ValueError('OpenCV cannot open a path that is not valid UTF-8. Rename it') from None
    return name
