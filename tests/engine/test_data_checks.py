"""A config's own data, without --data."""

import shutil
from pathlib import Path

import pytest
from commands import NO_VALIDATION, augfpn, edit_json
from mmengine import Config

from mmdet_augfpn.engine.data_checks import check_data_is_there, refuse_existing_results

CLASSES = 'classes=(disc,square,triangle)'


def train_on_own(config, data, metainfo, *options):
    settings = f'data_root={data}', 'ann_file=train.json', 'data_prefix.img=images', f'metainfo.{metainfo}', *options
    augfpn('train', config, '--cfg-options', *NO_VALIDATION, *(f'train_dataloader.dataset.{one}' for one in settings))


@pytest.fixture
def data(shapes, here):
    def complete(coco):
        coco['images'][0]['width'] = 100
        for id, annotation in enumerate(coco['annotations'], 1):
            annotation['id'] = id

    edit_json(shutil.copytree(shapes, Path('data')) / 'train.json', complete)
    return 'data'


@pytest.mark.parametrize(
    'settings, message',
    [
        (['CLASSES=(disc,square)'], 'Call it classes'),
        (['classes=(Disc,Square,Triangle)'], 'No training image.*classes'),
        ([CLASSES, 'filter_cfg.min_size=999'], 'No training image.*min_size'),
        ([CLASSES, 'filter_cfg.min_size=999', 'serialize_data=False'], 'No training image'),
    ],
)
def test_an_empty_training_set_names_its_cause(mine, data, settings, message):
    with pytest.raises(SystemExit, match=message):
        train_on_own(mine, data, *settings)


def test_labelled_images_that_a_filter_drops_are_counted(mine, data, capsys):
    train_on_own(mine, data, CLASSES, 'filter_cfg.min_size=150')
    assert '1 labelled images are left out' in capsys.readouterr().out


def test_data_without_a_training_file_and_a_dump_that_exists_are_refused(here):
    with pytest.raises(ValueError, match='validation file only'):
        check_data_is_there(Config(dict(train_dataloader=dict(dataset=dict(ann_file=None)))), 'train')
    Path('found.pkl').touch()
    with pytest.raises(FileExistsError, match='found.pkl'):
        refuse_existing_results([dict(type='DumpDetResults', out_file_path='found.pkl')])
