import os
from pathlib import Path

import pytest
from commands import contents

from mmdet_augfpn.engine import results_folder

pytestmark = pytest.mark.usefixtures('here')


def write(named, error=None, **files):
    with results_folder(named, 'job') as results:
        for name, text in files.items():
            (results.scratch / name).write_text(text)
        if error:
            raise error


def texts():
    return {path.as_posix(): content.decode() for path, content in contents('.').items()}


def test_the_default_folder_is_a_new_one_each_time():
    write(None, a='1'), write(None, a='2')
    with pytest.raises(ValueError):
        write(None, ValueError())
    assert texts() == {'work_dirs/job/a': '1', 'work_dirs/job_2/a': '2'} and not Path('work_dirs/job_3').exists()


def test_a_named_folder_has_the_new_results_and_keeps_the_old():
    write(Path('out'), a='1', b='same', c='only')
    write(Path('out'), a='2', b='same'), write(Path('out'), a='3')
    assert texts() == {'out/a': '3', 'out/b': 'same', 'out/c': 'only', 'out/earlier/a': '1', 'out/earlier_2/a': '2'}


def test_an_interruption_leaves_earlier_results_in_place_and_keeps_its_own():
    for text in '12':
        with pytest.raises(KeyboardInterrupt):
            write(Path('out'), KeyboardInterrupt, a=text)
    assert texts() == {'out/a': '1', 'out/unfinished/a': '2'}


def test_files_of_one_size_and_time_are_still_told_apart():
    for text in '12':
        with results_folder(Path('out'), 'job') as results:
            (results.scratch / 'a').write_text(text)
            os.utime(results.scratch / 'a', (0, 0))
    assert texts() == {'out/a': '2', 'out/earlier/a': '1'}


def test_a_result_in_a_folder_that_is_named_like_the_scratch_folder_is_kept():
    with results_folder(Path('out'), 'job') as results:
        (results.scratch / results.scratch.name).mkdir()
        (results.scratch / results.scratch.name / 'a').write_text('1')
    assert texts() == {'out/unfinished/a': '1'}
