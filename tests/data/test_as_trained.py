"""A model is scored on the images that it was validated on, wherever its data is now."""

import random
import shutil

import pytest
from commands import train
from exports import CLASSES, SCENES, export, loaded, perfect_score, small_config
from label_files import NAMES, labelme, put, read, voc, write, yolo

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config.dataset import data_source
from mmdet_augfpn.data import DataOptions, TrainedOn, prepare
from mmdet_augfpn.data.fingerprints import KEPT, joined, overlap, sample_of
from mmdet_augfpn.data.shapes import write_shapes
from mmdet_augfpn.engine import read_checkpoint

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
    """The other splits hold trained images, which is not looked into here."""
    before = trained(root := coco_and_voc(tmp_path / 'voc'), format='voc')
    assert splits(root, before, format='coco', trained_images='')['val'] == {4, 5}
    assert splits(root, before, val_ann='train.json', scoring_only=True)['val'] == {1, 2, 3}
    before = trained(root := two_yamls(tmp_path / 'yolo'), yaml='turned.yaml')
    assert splits(root / 'data.yaml', before, trained_images='')['val'] == {4, 5}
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
        with pytest.raises(ValueError, match='was trained on 3 of 3.*--val-ann'):
            splits(folder, trained_on, scoring_only=True)
        assert splits(folder, trained_on, scoring_only=True, val_ann=outside) == dict(val={4, 5})


def test_other_splits_keep_the_format_and_nothing_else(tmp_path):
    root = voc_and_labelme(tmp_path)
    before = trained(root, format='voc', train_ann='sets/a.txt', val_ann='sets/b.txt')
    assert splits(root, before, val_ann='sets/a.txt', scoring_only=True) == dict(val={3, 4, 5})
    found = splits(root, before, train_ann='sets/b.txt')
    assert found['train'] | found['val'] == {1, 2} and not found['train'] & found['val']


def test_a_yaml_of_the_same_name_need_not_have_splits(tmp_path):
    before = trained(two_yamls(tmp_path / 'data') / 'data.yaml')
    other = write(tmp_path / 'other', yolo, 'labels/{split}/p{n}.txt', 'images/{split}/p{n}.jpg', {'data.yaml': NAMES})
    assert splits(other, before, scoring_only=True) == dict(val={4, 5})


@pytest.mark.parametrize('kind', ['coco', 'voc', 'yolo'])
@pytest.mark.parametrize('had_split', [True, False])
def test_a_folder_without_a_split_is_scored_whole_with_all_its_boxes(kind, had_split, tmp_path):
    data, new = export(tmp_path / 'data'), tmp_path / 'new'
    for image in data.glob('images/*'):
        image.write_bytes(image.read_bytes() + b'another file')
    if not had_split:
        (data / 'val.json').unlink()
    if kind == 'coco':
        (export(new) / 'train.json').unlink()
        (new / 'val.json').rename(new / 'labels.json')
    else:
        text, suffix = dict(voc=(voc, 'xml'), yolo=(yolo, 'txt'))[kind]
        write(new, text, f'q{{n}}.{suffix}', 'q{n}.jpg', {'classes.txt': 'cap\npin\nrod'})
    expected = {number: SCENES[number] for number in ((4, 5) if kind == 'coco' else SCENES)}
    assert read(new, **trained(data).as_options(), model_classes=CLASSES, scoring_only=True) == dict(val=expected)
    cfg = use_dataset(use_dataset(BASE, data), new, scoring_only=True, model_classes=CLASSES)
    assert set(loaded(cfg, 'test')) == set(expected) and perfect_score(cfg) == 1


def test_trained_images_are_known_under_any_name(tmp_path):
    before = trained(export(tmp_path / 'data'))
    root = export(tmp_path / 'wrapped/copy').parent
    (root / 'copy/val.json').unlink()
    (root / 'copy/train.json').rename(root / 'copy/test.json')
    with pytest.raises(ValueError, match='test.json: the model was trained on 3 of 3.*--val-ann'):
        splits(root, before.without_places(), scoring_only=True)
    chosen = DataOptions(**before.as_options(), val_ann='copy/test.json', scoring_only=True)
    assert 'trained on 3 of 3 validation images' in prepare(root, chosen).summary
    assert 'trained on' not in prepare(tmp_path / 'data', DataOptions(**before.as_options())).summary


def test_a_model_that_was_validated_on_its_training_set_is_scored_there(tmp_path):
    before = trained(export(tmp_path / 'coco'), train_ann='train.json', val_ann='train.json')
    assert splits(tmp_path / 'coco', before, scoring_only=True) == dict(val={1, 2, 3})
    honest = trained(yaml := two_yamls(tmp_path / 'yolo') / 'data.yaml')
    yaml.write_text(f'train: images/train\nval: images/train\n{NAMES}')
    assert splits(yaml, trained(yaml).without_places(), scoring_only=True) == dict(val={1, 2, 3})
    with pytest.raises(ValueError, match='trained on 3 of 3'):
        splits(yaml, honest, scoring_only=True)


def test_another_split_of_the_trained_images_is_refused(tmp_path):
    before = trained(root := coco_and_voc(tmp_path / 'both'), format='voc')
    with pytest.raises(ValueError, match='trained on 2 of 2'):
        splits(root, before, format='coco')
    before, again = trained(export(tmp_path / 'data')), export(tmp_path / 'again')
    shutil.copy(again / 'train.json', again / 'val.json')
    with pytest.raises(ValueError, match='trained on 3 of 3'):
        splits(again, before, scoring_only=True)


def test_a_model_without_hashes_goes_by_the_training_sets_name(tmp_path):
    (export(tmp_path) / 'val.json').unlink()
    with pytest.raises(ValueError, match='train.json may be what the model was trained on'):
        splits(tmp_path, TrainedOn(train_ann='train.json', val_ann='val.json'), scoring_only=True)


def test_a_model_that_trains_on_remembers_both_sets(fpn_run, shapes, here):
    other = shutil.copytree(shapes, here / 'other')
    for image in other.glob('images/*'):
        image.write_bytes(image.read_bytes() + b'another file')
    first = read_checkpoint(fpn_run / 'run/best.pth')
    for folder, start, remembered in ('on', first.name, 4), ('afresh', None, 0):
        train(fpn_run / 'run/tiny.py', other, '--work-dir', folder, options=[f'load_from={start}'])
        hashes = read_checkpoint(f'{folder}/best.pth').data_source['trained_images']
        assert overlap(hashes, first.data_source['trained_images']) == (remembered, 4 + remembered)


def test_and_keeps_its_split_and_its_hashes_when_the_images_change(mine, here):
    def source(*flags, epochs=1, options=()):
        train(mine, 'data', *flags, epochs=epochs, options=options)
        return read_checkpoint(f'{flags[1]}/epoch_{epochs}.pth').data_source

    def write_unsplit(count):
        write_shapes(here / 'data', train=count, val=1)
        (here / 'data/val.json').unlink()
        for image in here.glob('data/images/*'):
            image.write_bytes(image.read_bytes() + bytes(count))

    write_unsplit(3)
    first = source('--work-dir', 'run')
    write_unsplit(8)
    loaded_from = source('--work-dir', 'on', options=['load_from=run/best.pth'])
    for later in loaded_from, source('--work-dir', 'run', '--resume', epochs=2):
        assert later['held_out'] == first['held_out']
        assert overlap(later['trained_images'], first['trained_images']) == (2, 2 + 7)


def test_a_renamed_validation_folder_is_asked_for(tmp_path):
    before = trained(write(tmp_path, voc, '{split}/p{n}.xml', '{split}/p{n}.jpg'))
    (tmp_path / 'val').rename(tmp_path / 'holdout')
    with pytest.raises(ValueError, match='Which are the splits'):
        splits(tmp_path, before, scoring_only=True)


@pytest.mark.parametrize('count', [10, 3000])
def test_the_sample_decides_rightly_for_all_that_it_checks(count):
    draw = random.Random(count)
    training, others = ([f'{draw.getrandbits(40):010x}' for _ in range(count)] for _ in range(2))
    sample, checked = sample_of(joined(training)), min(count, KEPT)
    assert overlap(joined(training), sample) == (checked, checked)
    assert overlap(joined(others), sample).trained == 0
    mixed = overlap(joined(training + others), sample)
    assert mixed.trained == checked and mixed.checked == pytest.approx(2 * checked, rel=0.2)


@pytest.mark.parametrize('path', ['../other/val.json', 'a/../../other/val.json', 'C:/Users/val.json', '/val.json'])
def test_no_path_leads_out_of_the_folder(path, tmp_path):
    export(tmp_path / 'other')
    before = TrainedOn(train_ann='train.json', val_ann=path)
    assert before.find(export(tmp_path / 'data'), path) is None and before.without_places().val_ann == '..'
