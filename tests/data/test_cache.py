import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from exports import export, first, picture

from mmdet_augfpn.data import DataOptions, cache, prepare

HOLD = 'import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()'


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv('AUGFPN_CACHE', str(tmp_path / 'cache'))
    return tmp_path / 'cache'


def copy_of(folder, **options):
    return Path(prepare(folder, DataOptions(**options)).val)


def test_old_copies_go_whatever_their_options(home, tmp_path):
    data = export(tmp_path / 'data')
    for width in (10, 200, 30):
        held_out = copy_of(data, holdout=True)
        export(data, first('annotations', bbox=[1, 1, 9, 9], note='x' * width, area=width))
        assert copy_of(data).exists() and not held_out.exists()
    picture(3).save(data / 'images/p1.jpg', quality=20)
    assert [copy_of(data)] == list(home.rglob('val.json'))


@pytest.mark.parametrize('limit', [('MAX_CACHE_BYTES', 25_000), ('MOST_ENTRIES', 2)])
def test_the_least_recently_used_go_past_the_limit(limit, home, monkeypatch):
    monkeypatch.setattr(cache, 'LEASES_PER_PROCESS', 1)
    monkeypatch.setattr(cache, *limit)
    entries = {}
    for age, name in enumerate('abac'):
        with cache.cache_entry(name, '', []) as entries[name]:
            (entries[name] / 'content').write_bytes(bytes(10_000))
            os.utime(entries[name] / 'label.json', (age, age))
    assert [name for name, entry in entries.items() if entry.exists()] == ['a', 'c']


def test_an_entry_in_use_stays(home, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, 'MAX_CACHE_BYTES', 0)
    old = copy_of(data := export(tmp_path / 'data'))
    assert copy_of(export(tmp_path / 'other')).exists() and old.exists()
    command = [sys.executable, '-c', HOLD, old.with_name('run.lease')]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        assert copy_of(export(data, first('annotations', area=7))) != old and old.exists()
        run.kill()
    copy_of(data, holdout=True)
    assert not old.exists()


def test_a_watched_folder_outdates_its_entry_by_going_and_not_by_a_new_file(home, tmp_path):
    (folder := tmp_path / 'labels').mkdir()
    with cache.cache_entry('watches', '', [folder]) as entry:
        (folder / 'notes.txt').touch()
        os.utime(folder, (1, 1))
    with cache.cache_entry('another', '', []):
        pass
    assert entry.exists()
    folder.rename(tmp_path / 'elsewhere')
    with cache.cache_entry('a third', '', []):
        pass
    assert not entry.exists()


def test_only_our_own_files_are_deleted(home, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, 'MAX_CACHE_BYTES', 0)
    label = '{"purpose": "", "watched": {"gone": "1 1"}}'
    others = {'a' * 20: label, f'{cache.CACHE_FOLDER}/mine': label, f'{cache.CACHE_FOLDER}/{"b" * 20}': '{}'}
    for folder, text in others.items():
        (home / folder).mkdir(parents=True)
        (home / folder / 'label.json').write_text(text)
    copy_of(export(tmp_path / 'data'))
    assert all((home / folder / 'label.json').exists() for folder in others)


def test_a_deleted_file_is_made_again(home, tmp_path):
    copy_of(export(tmp_path / 'data')).unlink()
    assert copy_of(tmp_path / 'data').exists() and gc.isenabled()


def test_output_inside_the_data_folder_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv('AUGFPN_CACHE', str(tmp_path / 'cache'))
    before = copy_of(export(tmp_path, images='shots/p{number}.jpg'))
    written = before.stat().st_mtime_ns
    export(tmp_path / 'work_dirs/demo/data')
    (export(tmp_path / 'run/20250101_120000', images='shown/p{number}.jpg') / '20250101_120000.log').touch()
    (export(tmp_path / 'cache' / ('0' * 20)) / 'prepared.json').touch()
    for name in ('run/epoch_1.pth', 'run/last_checkpoint', 'shots/p1.jpg.detections.jpg', 'anchors.png'):
        (tmp_path / name).write_text('output')
    (tmp_path / 'run/val.bbox.json').write_text('[{"image_id": 1, "images": 0}]')
    assert copy_of(tmp_path) == before and before.stat().st_mtime_ns == written


def test_photos_in_a_folder_named_after_the_time_are_data(tmp_path):
    assert copy_of(export(tmp_path, images='20250101_120000/p{number}.jpg')).exists()
