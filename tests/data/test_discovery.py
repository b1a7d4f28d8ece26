"""Which annotation files and which images a folder is taken to mean."""

import pytest
from exports import (
    SCENES,
    each,
    export,
    first,
    loaded,
    only,
    perfect_score,
    picture,
    small_config,
)

from mmdet_augfpn import use_dataset
from mmdet_augfpn.data import DataOptions, prepare

BASE = small_config()


def test_other_files_are_passed_over(tmp_path):
    export(tmp_path, files='annotations/instances_{split}.json')
    export(
        tmp_path, each('annotations', bbox=lambda r: [1, 1, 5, 5]), files='annotations/person_keypoints_{split}.json'
    )
    export(tmp_path, lambda coco, split: coco.pop('categories'), files='annotations/captions_{split}.json')
    (tmp_path / '._train.json').write_bytes(b'\0\5\x16\xff')
    (tmp_path / 'p1.json').write_text('{"shapes": []}')
    (tmp_path / 'loop').symlink_to(tmp_path)
    assert perfect_score(use_dataset(BASE, tmp_path)) == 1


def test_ambiguous_annotations_list_the_candidates_and_flags(tmp_path):
    export(export(tmp_path), files='{split}_old.json')
    with pytest.raises(ValueError, match='train.json, train_old.json.*--train-ann'):
        use_dataset(BASE, tmp_path)
    assert perfect_score(use_dataset(BASE, tmp_path, train_ann='train.json', val_ann='val_old.json')) == 1


def test_naming_the_training_file_keeps_the_validation_file(tmp_path):
    (export(tmp_path) / 'train_old.json').write_text((tmp_path / 'train.json').read_text())
    assert set(loaded(use_dataset(BASE, tmp_path, train_ann='train_old.json'), 'val')) == {4, 5}


@pytest.mark.parametrize(
    'layout, gone',
    [
        (dict(images='{split}/p{index}.jpg'), 'val/p1.jpg'),
        (
            dict(files='{split}/a.json', images='{split}/images/{index}.jpg', names='images/{index}.jpg'),
            'val/images/1.jpg',
        ),
        (dict(images='{number}/left.jpg', names='{number}/left.jpg'), '2/left.jpg'),
    ],
)
def test_a_namesake_does_not_stand_in_for_a_missing_image(layout, gone, tmp_path):
    (export(tmp_path, **layout) / gone).unlink()
    with pytest.raises(ValueError, match=gone.split('/')[-1]):
        use_dataset(BASE, tmp_path)


def test_an_export_without_a_split_gets_a_seeded_one(tmp_path):
    for name, edit in dict(a=None, b=lambda coco, split: coco['images'].reverse()).items():
        (export(tmp_path / name, edit) / 'val.json').unlink()
        (tmp_path / name / 'train.json').rename(tmp_path / name / 'result.json')
    train, val, again = (
        set(loaded(use_dataset(BASE, tmp_path / n), s)) for n, s in [('a', 'train'), ('a', 'val'), ('b', 'val')]
    )
    assert train | val == {1, 2, 3} and len(val) == 1 and val == again and not train & val
    assert 'seeded split' in prepare(tmp_path / 'a', DataOptions()).summary


@pytest.mark.parametrize('folder', ['train_masks', 'preview_images', 'annotations'])
@pytest.mark.parametrize('images', ['images/p{number}.jpg', 'p{number}.jpg', '{split}/p{number}.jpg'])
def test_masks_and_previews_of_the_same_name_are_never_used(folder, images, tmp_path):
    (export(tmp_path, images=images, files='annotations/{split}.json') / folder).mkdir(exist_ok=True)
    for number in SCENES:
        picture(0).save(tmp_path / folder / f'p{number}.jpg')
    assert set(loaded(use_dataset(BASE, tmp_path), 'train')) == {1, 2, 3}
    (tmp_path / images.format(split='train', number=2)).unlink()
    with pytest.raises(ValueError, match='p2.jpg'):
        use_dataset(BASE, tmp_path)


def test_an_unlabelled_test_file_is_no_validation_set(tmp_path):
    export(tmp_path, only('val', lambda coco, split: coco['annotations'].clear()))
    assert 'seeded split' in prepare(tmp_path, DataOptions()).summary
    assert set(loaded(use_dataset(BASE, tmp_path, val_ann='val.json'), 'test')) == {4, 5}


@pytest.mark.parametrize('folder, can_train', [('blood test', True), ('valid', False)])
def test_a_lone_file_is_split_unless_it_is_the_validation_set(folder, can_train, tmp_path):
    (export(tmp_path, files=folder + '/{split}.json') / folder / 'train.json').unlink()
    (tmp_path / folder / 'val.json').rename(tmp_path / folder / 'result.json')
    assert bool(prepare(tmp_path, DataOptions()).train) == can_train


def test_another_splits_image_does_not_stand_in_for_a_missing_one(tmp_path):
    export(tmp_path, images='{split}/p{number}.jpg')
    (tmp_path / 'val/p5.jpg').rename(tmp_path / 'train/p5.jpg')
    with pytest.raises(ValueError, match='p5.jpg, is not in'):
        use_dataset(BASE, tmp_path)


def test_images_outside_the_folder_are_followed(tmp_path):
    export(tmp_path, files='labels/{split}.json', names='../images/p{number}.jpg')
    assert perfect_score(use_dataset(BASE, tmp_path / 'labels')) == 1
    (tmp_path / 'images/p4.jpg').write_bytes(b'broken')
    with pytest.raises(ValueError, match='p4.jpg'):
        use_dataset(BASE, tmp_path / 'labels')


def test_two_names_cannot_share_a_file(tmp_path):
    with pytest.raises(ValueError, match='image 1, x/p2.jpg, fits only images/p2.jpg'):
        use_dataset(BASE, export(tmp_path, first('images', file_name='x/p2.jpg')))


def test_naming_the_validation_file_keeps_the_training_file_and_an_empty_file_is_passed_over(tmp_path):
    (export(tmp_path) / 'notes.json').touch()
    assert prepare(tmp_path, DataOptions(val_ann='val.json')).train


def test_flat_boxes_in_a_corner_are_not_taken_for_fractions(tmp_path):
    assert prepare(export(tmp_path, each('annotations', bbox=lambda record: [0, 0, 1, 9])), DataOptions()).train
