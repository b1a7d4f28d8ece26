"""Each slip gets one message, and leaves no result behind."""

import os
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from commands import augfpn, checkpoints

from mmdet_augfpn import cli

SLIPS = {
    'detect WEIGHTS': 'Name the images',
    'detect WEIGHTS empty': 'no images or videos in empty',
    'test WEIGHTS extra': 'extra follows the checkpoint',
    'test WEIGHTS --cfg-options test_evaluator.outfile_prefix=old': 'old.bbox.json exists',
    'test WEIGHTS --launcher pytorch': 'torchrun',
    'explain WEIGHTS': 'either images or --data',
    'explain WEIGHTS --data DATA': 'nothing to explain',
    'export WEIGHTS -o model.ENGINE': 'cannot write such a file',
    'compare tiny.py WEIGHTS --backbone timm/resnet18': 'has its backbone',
    'demo --epochs 0': 'at least 1',
    'demo --images 0': 'at least 1',
    'swap tiny.py -o new.txt': 'is a .py file',
    'swap pure.py -o new.py': 'pure-Python',
    'train tiny.py --val-ann val.json': 'go with --data',
    'train tiny.py --cfg-options train_dataloader=None': 'no train_dataloader',
    'train tiny.py --data DATA --cfg-options val_evaluator.outfile_prefix=old': 'old.bbox.json exists',
    'train tiny.py --data DATA --cfg-options runner_type=FlexibleRunner': "extend MMEngine's Runner",
    'train tiny.py --data DATA --cfg-options load_from=other.pth': "none of this model's weights",
    'train tiny.py --data DATA --cfg-options optim_wrapper.optimizer.type=Nope': 'In the config',
}


@pytest.mark.parametrize('command', SLIPS)
def test_is_refused(command, mine, fpn_run, shapes):
    Path('empty').mkdir(), Path('old.bbox.json').write_text('[]')
    Path('pure.py').write_text(
        'from mmdet.models import FPN, RPN\nmodel = dict(type=RPN, neck=dict(type=FPN, num_outs=5))'
    )
    torch.save({'unrelated': torch.ones(1)}, 'other.pth')
    places = dict(WEIGHTS=fpn_run / 'run/epoch_1.pth', DATA=shapes)
    with pytest.raises(SystemExit, match=SLIPS[command]):
        augfpn(*(places.get(word, word) for word in command.split()))
    assert not checkpoints('work_dirs/tiny') and Path('old.bbox.json').read_text() == '[]'


def test_a_rank_given_as_an_argument_reaches_mmengine(here, monkeypatch):
    monkeypatch.setenv('LOCAL_RANK', '0'), monkeypatch.delenv('LOCAL_RANK')
    with pytest.raises(SystemExit, match='no config'):
        augfpn('train', 'gone.py', '--local-rank=3')
    assert os.environ['LOCAL_RANK'] == '3'


def test_development_mode_shows_the_traceback(here, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.cli.sys', Mock(path=[], flags=Mock(dev_mode=True)))
    with pytest.raises(FileNotFoundError, match='There is no checkpoint gone.pth'):
        augfpn('export', 'gone.pth')
    assert cli.sys.path == [os.getcwd()]
