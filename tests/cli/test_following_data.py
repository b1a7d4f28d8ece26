"""Without --data, a command reads a stored config's folder again, but undoes nothing that was changed by hand."""

import shutil
from argparse import Namespace

import pytest
from commands import augfpn, train

from mmdet_augfpn import use_dataset
from mmdet_augfpn.cli.common import with_data
from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine import read_checkpoint

NO_FLAGS = Namespace(data=None, train_ann=None, val_ann=None, cfg_options=None)


@pytest.mark.parametrize('edit', ['other folder', 'two sets', 'own set', 'filter', 'class order'])
def test_an_edit_stays(edit, mine, shapes):
    cfg = use_dataset(mine, shapes)
    own = cfg.train_dataloader.dataset
    other = use_dataset(mine, shutil.copytree(shapes, 'other')).train_dataloader.dataset
    cfg.train_dataloader.dataset = {
        'other folder': other,
        'two sets': dict(type='ConcatDataset', datasets=[own, own]),
        'own set': dict(type='CocoDataset', ann_file='mine.json'),
        'filter': dict(own, filter_cfg=dict(min_size=9)),
        'class order': dict(own, metainfo=dict(classes=('square', 'disc', 'triangle'))),
    }[edit]
    assert with_data(cfg, NO_FLAGS).to_dict() == cfg.to_dict()


def test_an_untouched_config_is_fitted_again(mine, shapes):
    cfg = load_config(use_dataset(mine, shapes), {'model.roi_head.bbox_head.num_classes': 80})
    assert with_data(cfg, NO_FLAGS).model.roi_head.bbox_head.num_classes == 3


def test_chosen_classes_survive_resuming_and_testing(mine, shapes):
    train(mine, shapes, '--classes', 'square', '--work-dir', 'run')
    augfpn('train', 'run/tiny.py', '--resume', '--cfg-options', 'train_cfg.max_epochs=2')
    assert read_checkpoint('run/epoch_2.pth').classes == ('square',)
    augfpn('test', 'run/epoch_2.pth', '--data', shapes)
    with pytest.raises(SystemExit, match="model has no class 'disc'"):
        augfpn('test', 'run/epoch_2.pth', '--classes', 'disc')
    other = with_data(load_config('run/tiny.py'), Namespace(**vars(NO_FLAGS), classes=['disc', 'triangle']))
    assert other.model.roi_head.bbox_head.num_classes == 2
