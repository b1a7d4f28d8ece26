"""Every form gives the clean set's boxes, names and score through the stock classes, or a refusal."""

import json
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import mmcv
import pytest
from exports import (
    CLASSES,
    SCENES,
    add,
    both,
    corners,
    each,
    export,
    first,
    loaded,
    only,
    outline,
    perfect_score,
    picture,
    renumber,
    small_config,
)
from mmdet.registry import DATASETS
from mmengine import Config
from PIL import Image

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config import load_config
from mmdet_augfpn.data import DataOptions, prepare

BASE = small_config()


def on_its_side(record):
    x, y, w, h = record['bbox']
    return [x + (w - h) / 2, y + (h - w) / 2, h, w]


SAME = {
    'clean': {},
    'official layout': dict(files='annotations/instances_{split}2017.json', images='{split}2017/p{number}.jpg'),
    'a folder a split': dict(files='{split}/_annotations.coco.json', images='{split}/p{index}.jpg'),
    'splits reuse names': dict(files='annotations/instances_{Split}.json', images='images/{Split}/f{index}.jpg'),
    'images elsewhere': dict(files='my data/runs/out/{split}.json', images='my data/labelled/p{number}.png'),
    'a folder an image': dict(images='frames/{number}/left.jpg', names='{number}/left.jpg'),
    'backslashes': dict(names='images\\p{number}.jpg'),
    'another machine': dict(names='D:\\job\\shots\\P{number}.JPG'),
    'url': dict(images='images/p {number}.jpg', names='http://localhost/upload/p%20{number}.jpg'),
    'decomposed accents': dict(images=unicodedata.normalize('NFD', 'é{number}.jpg'), names='é{number}.jpg'),
    'url with a query': dict(names='http://localhost/p{number}.jpg?key=1'),
    'NaN and blanks': dict(
        edit=both(
            each('images', date=lambda r: float('nan'), width=lambda r: ''),
            each('annotations', segmentation=lambda r: ''),
        )
    ),
    'Infinity': dict(edit=each('annotations', area=lambda r: float('inf'), note=lambda r: 'NaN')),
    'LVIS names': dict(edit=each('images', coco_url=lambda r: f'http://localhost/{r["file_name"]}', file_name=None)),
    'not rotated': dict(
        edit=each('annotations', attributes=lambda r: dict(rotation=[0, 180, 'left', None][r['id'] % 4]))
    ),
    'rotated': dict(
        edit=each('annotations', bbox=on_its_side, attributes=lambda r: dict(rotation=[90, 270.0, -90][r['id'] % 3]))
    ),
    'a mask is rotated already': dict(
        edit=each('annotations', segmentation=lambda r: [outline(r)], attributes=lambda r: dict(rotation=30))
    ),
    'split word last': dict(files='train_wheels_{split}.json'),
    'points': dict(
        edit=each('annotations', segmentation=lambda r: [[outline(r)[i : i + 2] for i in (0, 2, 4, 6)]], bbox=None)
    ),
    'one list of points': dict(
        edit=each('annotations', segmentation=lambda r: [outline(r)[i : i + 2] for i in (0, 2, 4, 6)], bbox=None)
    ),
    'listed twice': dict(
        edit=lambda coco, split: coco.update(images=coco['images'] * 2, annotations=coco['annotations'] * 2)
    ),
    'byte-order mark': dict(encoding='utf-8-sig'),
    'utf-16': dict(encoding='utf-16'),
    'ids from 0': dict(
        edit=both(
            renumber('images', 'image_id', lambda id: id - 1),
            renumber('categories', 'category_id', lambda id: id - 1),
            each('annotations', id=lambda r: r['id'] - 1),
        )
    ),
    'ids as words': dict(edit=renumber('images', 'image_id', lambda id: f'shot-{id}')),
    'ids as strings and floats': dict(
        edit=each('annotations', category_id=lambda r: str(r['category_id']), image_id=lambda r: float(r['image_id']))
    ),
    'repeated annotation ids': dict(edit=each('annotations', id=lambda r: 1)),
    'val numbers its classes otherwise': dict(
        edit=only('val', renumber('categories', 'category_id', lambda id: 9 - id))
    ),
    'categories reversed': dict(edit=lambda coco, split: coco['categories'].reverse()),
    'a parent category': dict(
        edit=both(each('categories', supercategory=lambda r: 'parts'), add('categories', id=0, name='parts'))
    ),
    'few fields': dict(
        edit=both(each('annotations', id=None, area=None, iscrowd=None), each('images', width=None, height=None))
    ),
    'placeholders': dict(
        edit=each('annotations', area=lambda r: 0, iscrowd=lambda r: False, segmentation=lambda r: [[]])
    ),
    'numbers as strings': dict(
        edit=each('annotations', bbox=lambda r: list(map(str, r['bbox'])), iscrowd=lambda r: '0', area=lambda r: '99')
    ),
    'dragged backwards': dict(edit=each('annotations', bbox=lambda r: [*corners(r)[2:], -r['bbox'][2], -r['bbox'][3]])),
    'polygons only': dict(edit=each('annotations', segmentation=lambda r: [outline(r)], bbox=lambda r: [])),
    'flat polygons': dict(edit=each('annotations', segmentation=outline, bbox=None)),
    'a left-over annotation': dict(edit=only('val', add('annotations', id=9, image_id=4, category_id=1, bbox=[0] * 4))),
}
REFUSED = {
    'unknown image': (only('train', first('annotations', image_id=777)), r'train.json: annotations\[0\].*777'),
    'unknown category': (first('annotations', category_id=55), '55'),
    'class not in train': (only('val', first('categories', name='rivet')), 'val.json.*rivet'),
    'missing file': (first('images', file_name='gone.jpg'), 'gone.jpg'),
    'resized files': (each('images', width=lambda r: 192, height=lambda r: 128), '192x128 but is 96x64'),
    'fractions': (each('annotations', bbox=lambda r: [v / 100 for v in r['bbox']]), 'fractions'),
    'corners': (each('annotations', bbox=corners), 'x1, y1, x2, y2'),
    'far outside': (each('annotations', bbox=lambda r: [90, 60, 50, 50]), 'outside'),
    'three numbers': (first('annotations', bbox=[1, 2, 3]), r'annotations\[0\].*bbox'),
    'a word for a number': (first('annotations', bbox=[1, 2, 3, 'wide']), r'annotations\[0\].bbox'),
    'mask of another size': (first('annotations', segmentation=dict(size=[9, 9], counts=[81])), 'mask of size'),
    'mask with too many pixels': (first('annotations', segmentation=dict(size=[64, 96], counts=[6000, 145])), 'counts'),
    'a word for a mask': (first('annotations', segmentation='yes'), 'neither polygons nor RLE'),
    'no images': (lambda coco, split: coco['images'].clear(), 'lists no images'),
    'a polygon without end': (first('annotations', segmentation=[[1, 1, 9, 1, -20000000, 9]]), 'limit'),
    'one id, two classes': (each('categories', id=lambda r: 1), 'category id 1 is both'),
    'a word for a size': (first('images', width='wide'), 'image 1 has the size'),
    'no file name': (first('images', file_name=None), 'image 1 has no file_name'),
    'a box without end': (first('annotations', bbox=[1, 2, 3, 'inf']), r'annotations\[0\].*bbox'),
    'sides swapped': (first('images', width=64, height=96), 'but is 96x64. If it was resized'),
    'all crowd': (each('annotations', iscrowd=lambda r: 1), 'iscrowd'),
    'one id, two images': (each('images', id=lambda r: 1), 'image id 1 is both'),
}


def listing(root):
    return {path: path.stat().st_mtime_ns for path in root.rglob('*')}


@pytest.mark.parametrize('form', SAME)
def test_gives_the_clean_set(form, tmp_path):
    before = listing(export(tmp_path, **SAME[form]))
    cfg = use_dataset(BASE, tmp_path)
    assert cfg.train_dataloader.dataset.metainfo.classes == CLASSES and cfg.model.roi_head.bbox_head.num_classes == 3
    for split, numbers in dict(train=[1, 2, 3], val=[4, 5]).items():
        assert {n: found for n, (_, found) in loaded(cfg, split).items()} == {n: SCENES[n] for n in numbers}
    assert perfect_score(cfg) == 1
    assert listing(tmp_path) == before


@pytest.mark.parametrize('form', REFUSED)
def test_is_refused(form, tmp_path):
    edit, message = REFUSED[form]
    with pytest.raises(ValueError, match=message):
        use_dataset(BASE, export(tmp_path, edit))


@pytest.mark.parametrize(
    'name, share', [('images/p5.jpg', 0), ('images/p5.jpg', 0.93), ('train.json', 0.5), ('val.json', 0)]
)
def test_a_file_that_was_cut_short_is_named_even_after_a_good_run(name, share, tmp_path):
    use_dataset(BASE, export(tmp_path))
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(ValueError, match=name):
        use_dataset(BASE, tmp_path)


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(1, (64, 96)).save(export(tmp_path) / 'images/p1.jpg', exif=exif)
    assert mmcv.imread(loaded(use_dataset(BASE, tmp_path), 'train')[1][0]['img_path']).shape == (64, 96, 3)
    picture(1).save(tmp_path / 'images/p1.jpg', exif=exif)
    with pytest.raises(ValueError, match='p1.jpg.*EXIF'):
        use_dataset(BASE, tmp_path)


def test_repairs_are_counted(tmp_path):
    summary = prepare(
        export(tmp_path, both(SAME['dragged backwards']['edit'], SAME['a left-over annotation']['edit'])), DataOptions()
    ).summary
    assert '7 boxes of negative size' in summary and '1 empty annotations dropped' in summary


def test_masks_and_crowd_regions_survive(tmp_path):
    crowd = dict(image_id=1, category_id=1, iscrowd=1, segmentation=dict(size=[64, 96], counts=[64, 128, 64 * 93]))
    masks = 'mask_rcnn_augfpn_r50'
    with pytest.raises(ValueError, match='4 objects.*no segmentation'):
        use_dataset(masks, export(tmp_path))
    export(
        tmp_path,
        both(each('annotations', segmentation=lambda r: [outline(r)]), only('train', add('annotations', **crowd))),
    )
    sample = DATASETS.build(use_dataset(masks, tmp_path).test_dataloader.dataset)[0]['data_samples']
    assert sample.gt_instances.masks.areas.tolist() == [26 * 22, 34 * 18]
    instance = loaded(use_dataset(masks, tmp_path), 'train')[1][0]['instances'][0]
    assert instance == dict(ignore_flag=1, bbox=[1, 0, 3, 64], bbox_label=0, mask=crowd['segmentation'])


def test_submissions_carry_the_users_ids(tmp_path):
    ids = both(
        renumber('images', 'image_id', lambda id: f'shot-{id}'),
        renumber('categories', 'category_id', lambda id: 10 * id),
    )
    perfect_score(use_dataset(BASE, export(tmp_path / 'data', ids)), outfile_prefix=str(tmp_path / 'found'))
    found = json.loads((tmp_path / 'found.bbox.json').read_text())
    assert [(box['image_id'], box['category_id']) for box in found] == [('shot-4', 10), ('shot-4', 30), ('shot-5', 20)]


def test_a_checkpoints_class_order_is_followed(tmp_path):
    order = ('rod', 'spare', 'cap', 'pin')
    assert perfect_score(use_dataset(BASE, export(tmp_path), model_classes=order), order) == 1


def test_rare_classes_can_be_left_unscored(tmp_path):
    cfg = use_dataset(BASE, export(tmp_path), min_boxes=2)
    assert [name for _, found in loaded(cfg, 'val').values() for name, *_ in found] == ['cap']


def test_ranks_that_start_together_agree(tmp_path):
    export(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: prepare(tmp_path, DataOptions()), range(4)))
    assert all(result == results[0] for result in results)


def test_names_stay_text_in_a_dumped_config(tmp_path):
    name = '螺母 \'x\' "y"\\n$(z)'
    use_dataset(BASE, export(tmp_path / 'data', first('categories', name=name))).dump(tmp_path / 'dumped.py')
    assert list(loaded(load_config(tmp_path / 'dumped.py'), 'train')[1][1][0])[0] == name


def test_a_bitmap_that_was_cut_short_is_refused(tmp_path):
    path = export(tmp_path, images='p{number}.bmp') / 'p1.bmp'
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(ValueError, match='p1.bmp'):
        use_dataset(BASE, tmp_path)


def test_a_rotated_box_becomes_the_box_around_its_corners(tmp_path):
    box, centre = [30, 24, 30, 10], complex(45, 29)
    for degrees in (17, 45, 123.5, -200):
        export(tmp_path, only('train', first('annotations', bbox=box, attributes=dict(rotation=degrees))))
        points = [centre + complex(x, y) * 1j ** (degrees / 90) for x in (-15, 15) for y in (-5, 5)]
        xs, ys = [point.real for point in points], [point.imag for point in points]
        record, _ = loaded(use_dataset(BASE, tmp_path), 'train')[1]
        assert record['instances'][0]['bbox'] == pytest.approx([min(xs), min(ys), max(xs), max(ys)])


def test_a_box_that_sticks_out_is_clipped(tmp_path):
    cfg = use_dataset(BASE, export(tmp_path, only('train', first('annotations', bbox=[-2, -1, 100, 67]))))
    assert loaded(cfg, 'train')[1][1][0] == ('cap', 0, 0, 96, 64)
    assert '1 boxes clipped' in prepare(tmp_path, DataOptions()).summary


def test_an_object_marked_ignore_is_a_crowd_region(tmp_path):
    record, _ = loaded(use_dataset(BASE, export(tmp_path, first('annotations', ignore=1))), 'train')[1]
    assert [instance['ignore_flag'] for instance in record['instances']] == [1, 0]


def test_annotations_alone_need_no_file_names(tmp_path):
    summary = prepare(export(tmp_path, each('images', file_name=None)), DataOptions(need_images=False)).summary
    assert 'train: 3 images' in summary and 'merged' not in summary


@pytest.mark.parametrize('before, after', [([1] * 80 + [0.1], [1, 1, 1, 0.1]), ([1, 2, 3, 0.1], [1, 2, 3, 0.1])])
def test_only_heads_that_classify_objects_get_the_classes(before, after, tmp_path):
    cfg = small_config()
    cfg.model.update(rpn_head=dict(num_classes=1), head=dict(num_things_classes=80, loss_cls=dict(class_weight=before)))
    model = use_dataset(cfg, export(tmp_path)).model
    assert (model.rpn_head.num_classes, model.head.num_things_classes) == (1, 3)
    assert model.head.loss_cls.class_weight == after


def test_a_config_that_cannot_use_the_data_is_refused(tmp_path):
    with pytest.raises(ValueError, match='semantic maps'):
        use_dataset(small_config(dict(type='LoadAnnotations', with_seg=True)), export(tmp_path))
    with pytest.raises(ValueError, match='no train_dataloader'):
        use_dataset(Config(dict(model=BASE.model)), tmp_path)


def test_annotations_alone_need_every_size(tmp_path):
    with pytest.raises(ValueError, match='size of every image'):
        prepare(export(tmp_path, first('images', height=None)), DataOptions(need_images=False))


def test_the_summary_counts_what_it_saw(tmp_path):
    boxes = both(add('annotations', image_id=1, category_id=1, bbox=[1, 1, 0.5, 9]), first('annotations', area=None))
    (export(tmp_path, only('train', boxes)) / 'val.json').write_text((tmp_path / 'train.json').read_text())
    lines = prepare(tmp_path, DataOptions()).summary.split('\n  ')
    assert 'train: 3 images in images/ (0 without objects), 5 boxes' in lines and '2 areas filled in' in lines
    assert lines[-3].startswith('2 boxes under a pixel') and lines[-1].startswith('3 images in both train and val')


@pytest.mark.parametrize('size, is_thin', [((1, 1), False), ((1.5, 9), False), ((0.9, 9), True), ((9, 0.9), True)])
def test_only_a_box_under_a_pixel_is_reported_as_such(size, is_thin, tmp_path):
    summary = prepare(export(tmp_path, first('annotations', bbox=[4, 6, *size])), DataOptions()).summary
    assert ('2 boxes under a pixel' in summary) == is_thin


def test_a_concatenation_becomes_the_data_once(tmp_path):
    part = BASE.train_dataloader.dataset
    both_parts = {'train_dataloader.dataset': dict(_delete_=True, type='ConcatDataset', datasets=[part, part])}
    (kept,) = use_dataset(load_config(BASE, both_parts), export(tmp_path)).train_dataloader.dataset.datasets
    assert kept.type == 'FolderDataset'
