"""Time and memory are linear in the input, and what is past a limit is refused."""

import json
import time
import tracemalloc
from pathlib import Path

import pytest
from exports import export, first, loaded, small_config

from mmdet_augfpn import use_dataset
from mmdet_augfpn.data import DataOptions, coco_reader, list_files, listing, prepare
from mmdet_augfpn.data.image_finder import ImageFinder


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


@pytest.mark.parametrize('name, found', [('case_{}/image.jpg', 5000), ('elsewhere/x{}/image.jpg', 0)])
def test_thousands_of_namesakes_are_told_apart_quickly(name, found):
    files, start = [f'case_{number}/image.jpg' for number in range(5000)], time.process_time()
    paths, _ = ImageFinder(Path('/none'), files, Path('/none/a.json'), map(name.format, range(5000))).locate()
    assert time.process_time() - start < 5  # comparing every pair takes a minute
    assert len(paths) == found and all(name == path for name, path in paths.items())


def test_a_polygon_of_many_points_is_quick(tmp_path):
    points = [[4 + number % 30, 6 + number % 20] for number in range(100_000)]
    export(tmp_path, first('annotations', segmentation=[points], bbox=None))
    start = time.process_time()
    val = json.loads(Path(prepare(tmp_path, DataOptions(scoring_only=True)).val).read_text())
    assert time.process_time() - start < 5 and val['annotations'][0]['bbox'] == [4, 6, 29, 19]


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
