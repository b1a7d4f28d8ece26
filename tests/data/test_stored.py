"""A stored config follows the user's folder. The data sets and metrics are built as MMDetection's tools build them."""

import json
import shutil
from pathlib import Path

import pytest
from exports import CLASSES, SCENES, add, export, first, loaded, only, perfect_score, records, small_config
from mmdet.datasets import CocoDataset
from mmdet.registry import DATASETS, METRICS
from mmengine import Config

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config.dataset import data_source
from mmdet_augfpn.data.seeded_split import hold_out

BASE = small_config()
MOVED = first('annotations', bbox=[1, 2, 30, 40])


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv('AUGFPN_CACHE', str(tmp_path / 'cache'))
    return export(tmp_path / 'data')


def scored_boxes(cfg):
    metric = METRICS.build(cfg.test_evaluator)
    metric.dataset_meta = dict(classes=CLASSES)
    return [annotation['bbox'] for annotation in metric._coco_api.anns.values()]


def as_released(data, seeded=False):
    """The config and the cache entry that version 0.1.0 stored."""
    entry, cfg = data.parent / 'cache' / ('3f' * 10), small_config()
    entry.mkdir(parents=True)
    for split, coco in records().items():
        new_ids = {image['id']: id for id, image in enumerate(coco['images'], 1)}
        for image in coco['images']:
            image.update(id=new_ids[image['id']], file_name=f'images/{image["file_name"]}')
        for annotation in coco['annotations']:
            annotation['image_id'] = new_ids[annotation['image_id']]
        (entry / f'{split}.json').write_text(json.dumps(coco))
    val = 'val is a seeded split: 20% of those images' if seeded else f'val from {data}/val.json'
    summary = f'Data with 3 classes:\n  train from {data}/train.json\n  {val}\n  train: 3 images in images/'
    (entry / 'prepared.json').write_text(json.dumps(dict(root=str(data), summary=summary)))
    for split, file in dict(train='train', val='val', test='val').items():
        place = dict(ann_file=str(entry / f'{file}.json'), data_prefix=dict(img=str(data)))
        cfg[f'{split}_dataloader'].dataset.update(place, metainfo=dict(classes=CLASSES))
    cfg.val_evaluator = cfg.test_evaluator = dict(type='SourceIdCocoMetric', ann_file=str(entry / 'val.json'))
    return cfg


@pytest.mark.parametrize('cache_deleted', [False, True])
def test_a_dumped_config_reads_the_corrected_labels(cache_deleted, data, tmp_path):
    use_dataset(BASE, data).dump(tmp_path / 'run.py')
    export(data, MOVED)
    if cache_deleted:
        shutil.rmtree(tmp_path / 'cache')
    cfg = Config.fromfile(tmp_path / 'run.py')
    assert loaded(cfg, 'train')[1][1][0] == loaded(cfg, 'test')[4][1][0] == ('cap', 1, 2, 30, 40)
    assert scored_boxes(cfg)[0] == [1, 2, 30, 40] and cfg.custom_imports.imports == ['mmdet_augfpn']


def test_a_stored_config_keeps_its_labels_when_the_file_gets_another_class(data):
    cfg = use_dataset(BASE, data)
    export(data, add('categories', id=0, name='axle'))
    assert loaded(cfg, 'train')[1][1] == SCENES[1] and perfect_score(cfg) == 1


def test_no_other_file_takes_the_place_of_one_that_is_gone(data):
    cfg = use_dataset(BASE, data)
    (data / 'val.json').unlink()
    with pytest.raises(ValueError, match='no annotation file val.json'):
        loaded(cfg, 'test')
    shutil.rmtree(data)
    with pytest.raises(ValueError, match='--data'):
        loaded(cfg, 'test')


@pytest.mark.parametrize('section', ['test_dataloader.dataset', 'test_evaluator'])
def test_an_ann_file_set_by_hand_wins(section, data, tmp_path):
    cfg = use_dataset(BASE, data)
    mine = export(tmp_path / 'mine', MOVED, names='images/p{number}.jpg') / 'val.json'
    cfg.merge_from_dict({f'{section}.ann_file': str(mine)})
    assert (scored_boxes(cfg)[0] == [1, 2, 30, 40]) == (section == 'test_evaluator')
    assert (loaded(cfg, 'test')[4][1][0] == ('cap', 1, 2, 30, 40)) == (section != 'test_evaluator')
    assert data_source(cfg) is None


def test_a_folder_of_images_set_by_hand_wins(data, tmp_path):
    cfg = use_dataset(BASE, data)
    cfg.test_dataloader.dataset.data_prefix.img = str(shutil.copytree(data, tmp_path / 'moved'))
    assert data_source(cfg) is None
    shutil.rmtree(data)
    assert perfect_score(use_dataset(cfg, **data_source(cfg))) == 1


@pytest.mark.parametrize('options', [{}, dict(holdout=True), dict(min_boxes=2), dict(classes=CLASSES[::-1])])
def test_the_source_gives_the_same_config_again(options, data):
    cfg = use_dataset(BASE, data, **options)
    assert data_source(cfg).items() >= dict(root=str(data), train_ann='train.json', **options).items()
    assert use_dataset(cfg, **data_source(cfg)).to_dict() == cfg.to_dict()
    assert data_source(BASE) is None


def test_scoring_needs_no_training_data(data):
    cfg = Config(dict(model=BASE.model, test_dataloader=BASE.test_dataloader))
    (data / 'images/p1.jpg').unlink()
    assert use_dataset(cfg, data, scoring_only=True).model.roi_head.bbox_head.num_classes == 3
    for name in ('train.json', 'train_old.json'):
        (data / name).write_text('{"images": [')
    cfg = use_dataset(cfg, data, scoring_only=True, keep_model=True, classes=CLASSES)
    assert perfect_score(cfg) == 1 and cfg.model.roi_head.bbox_head.num_classes == 80


@pytest.mark.parametrize(
    'layout', [{}, dict(names='D:\\job\\p{number}.jpg'), dict(images='a/{number}/x.jpg', names='{number}/x.jpg')]
)
def test_a_seeded_split_is_the_same_without_its_training_images(layout, tmp_path):
    (export(tmp_path, **layout) / 'val.json').unlink()
    cfg = use_dataset(BASE, tmp_path)
    assert list(loaded(cfg, 'val')) == [2]  # as in version 0.1.0, whose checkpoints have seen the others
    train, val = (
        {n: Path(one['img_path']) for n, (one, _) in loaded(cfg, split).items()} for split in ('train', 'val')
    )
    for unlisted in tmp_path.glob('a/[45]/x.jpg'):
        unlisted.unlink()
    train[1].unlink()
    train[3].write_bytes(b'broken')
    assert list(loaded(use_dataset(BASE, tmp_path, scoring_only=True, classes=CLASSES), 'test')) == [2]
    train[3].unlink()
    assert perfect_score(cfg) == 1
    train[1].touch()
    val[2].unlink()
    with pytest.raises(ValueError, match='image 2, '):
        use_dataset(BASE, tmp_path, scoring_only=True, classes=CLASSES)


@pytest.mark.parametrize('added', range(3))
def test_added_images_never_move_a_trained_one_into_a_seeded_split(added, data):
    (data / 'val.json').unlink()
    cfg = use_dataset(BASE, data)
    coco = json.loads((data / 'train.json').read_text())
    for number in range(10, 11 + 4 * added):
        shutil.copy(data / 'images/p5.jpg', data / f'images/a{number}.jpg')
        coco['images'].append(dict(id=number, file_name=f'a{number}.jpg'))
    (data / 'train.json').write_text(json.dumps(coco))
    assert set(loaded(cfg, 'train')) == {1, 3, 5} and perfect_score(cfg) == 1
    for again in (cfg, use_dataset(cfg, **data_source(cfg)), use_dataset(cfg, data, scoring_only=True)):
        assert list(loaded(again, 'test')) == [2]
    elsewhere = use_dataset(cfg, shutil.copytree(data, data.with_name('other')), scoring_only=True)
    assert data_source(elsewhere)['held_out'] == data_source(cfg)['held_out']
    moved = use_dataset(cfg, data.rename(data.with_name('moved')), scoring_only=True)
    assert data_source(moved)['held_out'] == data_source(cfg)['held_out']


def test_a_seeded_split_is_not_guessed_at(data):
    (data / 'val.json').unlink()
    (data / 'images/p3.jpg').rename(data / 'p3.jpg')
    (data / 'images/p1.jpg').unlink()  # which of the two folders it was in decides the split
    with pytest.raises(ValueError, match=r'p1.jpg, is not in \S*$'):
        use_dataset(BASE, data, scoring_only=True)


def test_a_pure_python_config_gets_names_that_need_no_default_scope(data):
    cfg = small_config()
    cfg.default_scope, cfg.test_dataloader.dataset.type = None, CocoDataset
    cfg = use_dataset(cfg, data)
    assert cfg.test_dataloader.dataset.type == 'mmdet.FolderDataset' and perfect_score(cfg) == 1
    assert cfg.test_evaluator.type == 'mmdet.SourceIdCocoMetric'


def test_no_training_image_is_left_out(data, capsys, monkeypatch):
    export(data, only('train', lambda coco, split: coco['annotations'].pop()))
    cfg = use_dataset(small_config(dict(type='RandomCrop', crop_size=(96, 64))), data)
    dataset = DATASETS.build(cfg.train_dataloader.dataset)
    assert len(dataset) == 3 and dataset[2]['img_id'] == 3
    said = []
    monkeypatch.setattr('mmdet_augfpn.data.folder_dataset.print_log', lambda text, *args: said.append(text))
    DATASETS.build(dict(cfg.train_dataloader.dataset, filter_cfg=dict(filter_empty_gt=True)))
    assert '1 of 3 images' in said[0]


@pytest.mark.parametrize('cache_deleted', [False, True])
def test_a_released_config_is_migrated(cache_deleted, data, tmp_path):
    cfg = as_released(data)
    export(data, MOVED)
    if cache_deleted:
        shutil.rmtree(tmp_path / 'cache')
    else:
        export(data, files='{split}_old.json')  # the entry tells which files were meant
    assert scored_boxes(use_dataset(cfg, **data_source(cfg)))[0] == [1, 2, 30, 40]


def test_a_released_seeded_split_keeps_its_images(data):
    source = data_source(as_released(data, seeded=True))
    files = [f'images/p{number}.jpg' for number in range(1, 30)]
    assert hold_out(files, source.pop('held_out'), data) == {'images/p4.jpg', 'images/p5.jpg'}
    assert source == dict(root=str(data), train_ann='train.json', val_ann=None, holdout=True)


def test_a_released_config_under_stock_tools_follows_or_refuses(data):
    cfg = as_released(data)
    assert perfect_score(cfg) == 1
    export(data, only('val', MOVED))
    assert scored_boxes(cfg)[0] == [1, 2, 30, 40]
    for edit in (only('train', MOVED), only('val', lambda coco, split: coco['images'].reverse())):
        export(data, edit)
        with pytest.raises(ValueError, match='old copy'):
            scored_boxes(cfg)
