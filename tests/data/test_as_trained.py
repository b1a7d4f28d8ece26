"""A model is scored on the images that it was validated on, wherever its data is now."""

import shutil

import pytest
from exports import CLASSES, SCENES, export, small_config
from label_files import NAMES, labelme, put, read, voc, write, yolo

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config.dataset import data_source
from mmdet_augfpn.data import TrainedOn

BASE = small_config()
LISTS = {'sets/a.txt': 'p3\np4\np5\n', 'sets/b.txt': 'p1\np2\n'}
OTHER_WAY_ROUND = {'ImageSets/Main/train.txt': 'p3\np4\np5\n', 'ImageSets/Main/val.txt': 'p1\np2\n'}
YAMLS = {
    'data.yaml': f'train: images/train\nval: images/val\n{NAMES}',
    'turned.yaml': f'train: images/val\nval: images/train\n{NAMES}',
}


def coco_and_voc(root):
    return write(export(root), voc, 'Annotations/p{n}.xml', 'images/p{n}.jpg', OTHER_WAY_ROUND)


def voc_and_labelme(root):
    write(root, labelme, 'json/p{n}.json', 'JPEGImages/p{n}.jpg')
    return write(root, voc, 'Annotations/p{n}.xml', 'JPEGImages/p{n}.jpg', LISTS)


def two_yamls(root):
    return write(root, yolo, 'labels/{split}/p{n}.txt', 'images/{split}/p{n}.jpg', YAMLS)


TRAININGS = [
    (export, dict(train_ann='val.json', val_ann='train.json'), {1, 2, 3}),
    (coco_and_voc, dict(format='voc'), {1, 2}),
    (coco_and_voc, {}, {4, 5}),
    (voc_and_labelme, dict(format='voc', train_ann='sets/a.txt', val_ann='sets/b.txt'), {1, 2}),
    (two_yamls, dict(yaml='turned.yaml'), {1, 2, 3}),
]


def trained(root, **options):
    return TrainedOn.of(data_source(use_dataset(BASE, root, **options)))


def splits(root, trained_on, **options):
    found = read(root, **trained_on.as_options() | dict(model_classes=CLASSES) | options)
    return {split: set(images) for split, images in found.items()}


@pytest.mark.parametrize('make, options, validated', TRAININGS)
def test_a_copy_is_split_as_in_training(make, options, validated, tmp_path):
    before = trained(make(tmp_path / 'data'), **options)
    copy = shutil.copytree(tmp_path / 'data', tmp_path / 'copy')
    for root, trained_on in (tmp_path / 'data', before), (copy, before), (copy, before.without_places()):
        assert splits(root, trained_on, scoring_only=True) == dict(val=validated)
    assert splits(copy, before) == dict(train=set(SCENES) - validated, val=validated)


def test_the_users_word_wins(tmp_path):
    before = trained(root := coco_and_voc(tmp_path / 'voc'), format='voc')
    assert splits(root, before, format='coco')['val'] == {4, 5}
    assert splits(root, before, val_ann='train.json', scoring_only=True)['val'] == {1, 2, 3}
    before = trained(root := two_yamls(tmp_path / 'yolo'), yaml='turned.yaml')
    assert splits(root / 'data.yaml', before)['val'] == {4, 5}
    assert splits(root / 'turned.yaml', before)['val'] == {1, 2, 3}


def test_other_data_is_read_as_it_is(tmp_path):
    before = trained(write(tmp_path / 'voc', voc, '{split}/p{n}.xml', '{split}/p{n}.jpg'))
    put(other := export(tmp_path / 'coco'), 'val/notes.md', '')
    assert splits(other, before, scoring_only=True) == dict(val={4, 5})


def test_a_validation_file_outside_is_found_again_or_asked_for(tmp_path):
    root = export(tmp_path / 'data')
    outside = (root / 'val.json').rename(tmp_path / 'may.json')
    before, copy = trained(root, val_ann=outside), shutil.copytree(root, tmp_path / 'copy')
    assert splits(root, before, scoring_only=True) == dict(val={4, 5})
    assert str(tmp_path) not in repr(before.without_places())
    for folder, trained_on in (copy, before), (root, before.without_places()):
        with pytest.raises(ValueError, match='validated on a file outside its data.*--val-ann'):
            splits(folder, trained_on, scoring_only=True)
        assert splits(folder, trained_on, scoring_only=True, val_ann=outside) == dict(val={4, 5})
