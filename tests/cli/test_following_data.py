"""Without --data, a command reads a stored config's folder again, but undoes nothing that was changed by hand."""

import shutil
from argparse import Namespace

import pytest

from mmdet_augfpn import use_dataset
from mmdet_augfpn.cli.common import with_data
from mmdet_augfpn.config import load_config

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
