import json
import struct
import threading
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from commands import augfpn, detected
from helpers import ROOT

from mmdet_augfpn.trained.overlap import in_background, read_ahead
from mmdet_augfpn.trained.video import VideoWriter, read_frames

MODEL = ROOT / 'tests/format_1/exported.pth'
pytestmark = pytest.mark.usefixtures('here')


def write_video(path, frames, codec='mp4v', rate=10):
    video = cv2.VideoWriter(str(Path(path).absolute()), cv2.VideoWriter.fourcc(*codec), rate, frames[0].shape[1::-1])
    for frame in frames:
        video.write(frame)
    video.release()


def frames_of(path):
    video = cv2.VideoCapture(str(Path(path).absolute()))
    return [video.retrieve()[1] for _ in iter(video.grab, False)], video.get(cv2.CAP_PROP_FPS)


def test_each_frame_gets_the_detections_of_that_picture():
    picture = cv2.resize(cv2.imread(str(ROOT / 'tests/format_1/picture.png')), (96, 64))
    Path('in').mkdir()
    write_video('in/12:30 é.MP4', [np.roll(picture, 9 * step, 1) for step in range(3)])
    write_video('in/b.avi', [picture], 'MJPG')
    write_video('in/old.detections.mp4', [picture])
    Path('in/empty.mov').touch()
    with pytest.raises(SystemExit, match='2 of 4 files failed.*empty.mov: it is damaged'):
        augfpn('detect', MODEL, 'in', 'gone.mp4', '-o', 'out', '--min-score', 0)
    records = json.loads(Path('out/detections.json').read_text())
    moments = [(record.get('frame'), record.get('time')) for record in records]
    assert moments == [(0, 0), (1, 0.1), (2, 0.2), (0, 0), (None, None), (None, None)]
    assert (records[2]['width'], records[2]['height']) == (96, 64) and 'No such file' in records[-1]['error']

    given, _ = frames_of('in/12:30 é.MP4')
    cv2.imwrite('last.png', given[2])
    assert records[2]['detections'] == detected(MODEL, 'last.png', out='alone') != records[1]['detections']
    drawn, rate = frames_of('out/in/12:30 é.MP4.detections.mp4')
    assert np.shape(drawn) == np.shape(given) and rate == 10 and len(frames_of('out/in/b.avi.detections.mp4')[0]) == 1
    change = cv2.absdiff(drawn[2], given[2]).max(2)
    assert np.median(change) < 25 and change.max() > 60


def test_a_video_that_is_cut_short_gives_its_frames_and_says_so():
    write_video('a.avi', np.random.default_rng(0).integers(0, 255, (20, 64, 64, 3), np.uint8), 'MJPG')
    assert len(list(read_frames(Path('a.avi')))) == 20
    whole = Path('a.avi').read_bytes()
    Path('a.avi').write_bytes(whole[: len(whole) // 2])
    frames = []
    with pytest.raises(ValueError, match=r'only \d+ of its 20 frames'):
        frames.extend(read_frames(Path('a.avi')))
    assert 5 < len(frames) < 12


def test_a_phone_video_is_turned_upright():
    on_its_side = np.zeros((32, 64, 3), np.uint8)
    on_its_side[:, :16] = 255
    write_video('a.mp4', [on_its_side])
    level, turned = (struct.pack('>5i', a, b, 0, -b, a) for a, b in ((1 << 16, 0), (0, 1 << 16)))
    before, mark, track = Path('a.mp4').read_bytes().partition(b'tkhd')
    Path('a.mp4').write_bytes(before + mark + track.replace(level, turned, 1))
    ((_, pixels),) = read_frames(Path('a.mp4'))
    assert pixels.shape == (64, 32, 3) and pixels[:12].min() > 200 and pixels[20:].max() < 50


def test_odd_sides_lose_no_pixels_and_a_failed_video_is_an_error():
    video = VideoWriter(Path('odd.mp4'), 29.97)
    video.write(np.zeros((33, 45, 3), np.uint8))
    video.close()
    (frame,), rate = frames_of('odd.mp4')
    assert frame.shape == (34, 46, 3) and rate == pytest.approx(29.97, abs=0.01)
    video = VideoWriter(Path('wide.mp4'), 25)
    video.write(np.zeros((2, 20_000, 3), np.uint8))
    with pytest.raises(OSError, match='cannot encode'):
        video.close()
    assert not Path('wide.mp4').exists()


def test_reading_and_writing_overlap_with_the_work_but_by_one_item_only():
    read, written, all_at_once = [], [], threading.Barrier(3, timeout=280)

    def items():
        for item in range(6):
            if item == 3:
                all_at_once.wait()
            read.append(item)
            yield item

    def write(item):
        if item == 1:
            all_at_once.wait()
        written.append(item)

    with in_background(write) as hand_over:
        for item in read_ahead(items()):
            if item == 2:
                all_at_once.wait()
            assert len(read) <= item + 2 and len(written) >= item - 1
            hand_over(item)
    assert written == list(range(6))


def test_an_error_in_the_last_write_is_raised():
    with pytest.raises(ZeroDivisionError), in_background(lambda item: 1 / item) as hand_over:
        hand_over(1), hand_over(0)


def played(monkeypatch, stamps, rate, stated):
    """The frames of a video whose file has these milliseconds, and says this of itself."""
    left, video = list(stamps), Mock()
    told = {cv2.CAP_PROP_FPS: rate, cv2.CAP_PROP_FRAME_COUNT: stated}
    video.read = lambda: (True, np.zeros((2, 2, 3))) if left else (False, None)
    video.get = lambda what: told[what] if what in told else left.pop(0)
    monkeypatch.setattr(cv2, 'VideoCapture', lambda *_: video)
    frames = [frame for frame, _ in read_frames(Path(__file__))]
    video.release.assert_called_once()
    return frames


@pytest.mark.parametrize('told, rate', [(0, 25), (0.5, 0.5), (1000, 1000), (1001, 25)])
def test_frames_without_a_stamp_follow_at_the_rate(told, rate, monkeypatch):
    frames = played(monkeypatch, [0, 0, 9000, 0], told, stated=0)
    assert frames == [(0, 0, rate), (1, 1 / rate, rate), (2, 9, rate), (3, 9 + 1 / rate, rate)]


def test_a_video_is_whole_with_nine_tenths_of_its_frames_or_of_its_time(monkeypatch):
    for stamps in range(89), [0, 22_000]:
        assert len(played(monkeypatch, stamps, rate=4, stated=100)) == len(stamps)
    for stamps in range(88), [0, 21_750]:
        with pytest.raises(ValueError, match='cut short'):
            played(monkeypatch, stamps, rate=4, stated=100)


def test_a_name_that_opencv_would_crash_on_is_refused():
    with pytest.raises(ValueError, match='not valid UTF-8'):
        VideoWriter(Path('\udcff.mp4'), 25).write(np.zeros((2, 2, 3), np.uint8))
