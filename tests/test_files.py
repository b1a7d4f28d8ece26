import errno
from itertools import islice
from pathlib import Path

import pytest

from mmdet_augfpn.files import new_folder, numbered, refuse_existing, whole_file


def test_numbered_siblings_also_of_the_current_folder(here):
    assert list(islice(numbered(Path('a/b.c')), 3)) == [Path('a/b.c'), Path('a/b.c_2'), Path('a/b.c_3')]
    assert list(islice(numbered(Path()), 2)) == [Path(), Path(f'{here}_2')]
    assert [new_folder(Path('x/y/z')).name for _ in range(2)] == ['z', 'z_2']


def test_a_failed_write_leaves_the_old_file_and_nothing_else(here):
    Path('file').write_text('old')
    with pytest.raises(OSError, match='planted'), whole_file('file') as partial:
        partial.write_text('new')
        raise OSError('planted')
    assert {path.name: path.read_text() for path in here.iterdir()} == {'file': 'old'}


def test_a_dangling_link_counts_as_a_file(here):
    Path('link').symlink_to('gone')
    with pytest.raises(FileExistsError, match='link'):
        refuse_existing('free', 'link')


def test_an_error_names_the_file_that_was_asked_for(here):
    with pytest.raises(OSError) as raised, whole_file('file'):
        raise OSError(errno.ENOSPC, 'No space')
    assert (raised.value.errno, raised.value.strerror, raised.value.filename) == (errno.ENOSPC, 'No space', 'file')
