"""What release 0.1.0 stored. `format_1/` has a tiny model that it trained on `write_shapes(folder, 4, 2)`, and
its upgrade and export, with what that release's `detect` found in picture.png. Never make these again."""

import json
import math
import shutil
from pathlib import Path

import pytest
from commands import augfpn, checkpoints, contents, detected, rates, train
from helpers import ROOT

STORED = ROOT / 'tests' / 'format_1'
EXPECTED = json.loads((STORED / 'detections.json').read_text())
pytestmark = pytest.mark.usefixtures('here')


@pytest.mark.parametrize('with_config', [False, True])
@pytest.mark.parametrize('name', EXPECTED)
def test_keeps_its_detections(name, with_config):
    config = STORED / ('upgraded/augfpn.py' if 'upgraded' in name else 'run/mine.py')
    found = detected(*[config] * with_config, STORED / name, STORED / 'picture.png', out='out')
    for ours, theirs in zip(found, EXPECTED[name], strict=True):
        assert ours['label'] == theirs['label']
        assert [100 * ours['score'], *ours['box']] == pytest.approx([100 * theirs['score'], *theirs['box']], abs=0.03)


def test_is_scored_on_new_data(shapes, capsys):
    augfpn('test', STORED / 'run/epoch_8.pth', '--data', shapes)
    assert 'AP50' in capsys.readouterr().out


def test_its_run_is_taken_and_resumes_under_the_same_command(shapes):
    folder = shutil.copytree(STORED / 'run', Path('work_dirs/mine_augfpn'))
    before = contents(folder)
    with pytest.raises(SystemExit, match='--resume'):
        train(STORED / 'mine.py', shapes, '--augfpn', '--work-dir', folder)
    assert contents(folder) == before
    train(STORED / 'mine.py', shapes, '--augfpn', '--resume', epochs=10)
    assert checkpoints(folder) == ['epoch_10.pth'] and [path.name for path in folder.glob('*.py')] == ['mine.py']
    cosine = [0.01 * (1 + math.cos(math.pi * step / 20)) for step in range(16, 20)]
    assert rates(folder / 'epoch_10.pth')[16:] == pytest.approx(cosine)
