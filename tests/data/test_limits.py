"""Time and memory are linear in the input, and what is past a limit is refused."""

import json
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import pytest
from exports import export, first, loaded, small_config
from msgspec import Raw

from mmdet_augfpn import use_dataset
from mmdet_augfpn.data import DataOptions, coco_reader, list_files, listing, prepare
from mmdet_augfpn.data.image_finder import ImageFinder
from mmdet_augfpn.data.masks import box_around, clean_mask
from mmdet_augfpn.data.records import Image


def test_a_long_string_beside_a_nan_takes_little_memory(tmp_path):
    export(tmp_path, first('images', imageData='aNaN\n' * 200_000, date=float('nan')))
    tracemalloc.start()
    try:
        assert len(coco_reader.read_coco(tmp_path / 'train.json').images) == 3
        assert tracemalloc.get_traced_memory()[1] < 10 * (tmp_path / 'train.json').stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize('start', ['{"images":', '{"a": NaN, "images":'])
def test_deep_nesting_is_refused(start, tmp_path):
    (export(tmp_path) / 'meta.json').write_text(start + '[' * 200_000 + ']' * 200_000 + '}')
    with pytest.raises(ValueError, match='meta.json.*nested'):
        prepare(tmp_path, DataOptions())


def test_limits_of_size_and_depth(tmp_path, monkeypatch):
    export(tmp_path, images='a/b/c/p{number}.jpg')
    monkeypatch.setattr(coco_reader, 'MAX_FILE_BYTES', 100)
    with pytest.raises(ValueError, match='train.json is past the limit'):
        prepare(tmp_path, DataOptions())
    monkeypatch.setattr(listing, 'MAX_DEPTH', 2)
    with pytest.raises(ValueError, match='limit of 2 levels'):
        list_files(tmp_path)


def assert_linear(work, size):
    """Twenty times the input takes 20 times as long, on any machine, and 400 times if all pairs are compared."""
    small, large = (
        min(timeit.repeat(partial(work, count), timer=time.process_time, repeat=2, number=size // count))
        for count in (size // 20, size)
    )
    assert large < 5 * small


@pytest.mark.parametrize('name, is_found', [('case_{}/image.jpg', True), ('elsewhere/x{}/image.jpg', False)])
def test_thousands_of_namesakes_are_told_apart_quickly(name, is_found):
    def locate(count):
        files = [f'case_{number}/image.jpg' for number in range(count)]
        paths, _ = ImageFinder(Path('/none'), files, Path('/none/a.json'), map(name.format, range(count))).locate()
        assert paths == {file: file for file in files if is_found}

    assert_linear(locate, 3000)


def test_a_polygon_of_many_points_is_quick():
    def outline(count):
        points = [[4 + number % 30, 6 + number % 20] for number in range(count)]
        assert box_around(clean_mask(Raw(json.dumps([points])), Image(1))) == [4, 6, 29, 19]

    assert_linear(outline, 30_000)


def test_links_may_loop(tmp_path):
    export(tmp_path / 'beside')
    root = export(tmp_path / 'data', files='s0/{split}.json', images='s{number}/p{number}.jpg')
    before = list_files(root)
    for folder in range(12):
        (root / f's{folder}').mkdir(exist_ok=True)
        for other in range(12):
            (root / f's{folder}/to{other}').symlink_to(f'../s{other}')
    for name, target in dict(loop='loop', up='..', gone='nowhere').items():
        (root / name).symlink_to(target)
    assert list_files(root) == before
    assert set(loaded(use_dataset(small_config(), root), 'train')) == {1, 2, 3}


def test_a_link_tells_which_folder_holds_the_images(tmp_path):
    export(tmp_path, images='raw/p{number}.jpg')
    export(tmp_path, images='overlay/p{number}.jpg')
    with pytest.raises(ValueError, match='could be any of overlay/p1.jpg, raw/p1.jpg'):
        prepare(tmp_path, DataOptions())
    (tmp_path / 'images').symlink_to('raw')
    assert '3 images in images/' in prepare(tmp_path, DataOptions()).summary
