"""YOLO, Pascal VOC and labelme folders, as people save them, give the clean set's boxes or a refusal."""

import base64
import io
import json
import os
import re
import shutil
import sys
from functools import partial

import pytest
from exports import CLASSES, SCENES, export, first, loaded, perfect_score, picture, small_config
from label_files import NAMES, SPLITS, first_objects, labelme, put, read, voc, write, yolo
from PIL import Image
from pycocotools import mask as rle

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config.dataset import data_source
from mmdet_augfpn.data import DataOptions, prepare
from mmdet_augfpn.data.per_image.voc_reader import VocReader

BASE = small_config()
CLEAN = {split: {n: scene for n, scene in SCENES.items() if SPLITS[n] == split} for split in ('train', 'val')}
BACKGROUND = dict(train=CLEAN['train'] | {6: []}, val=CLEAN['val'])
PART = '<part><name>tip</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>'
MASK = dict(label='cap', points=[[1, 1], [5, 5]], shape_type='mask', mask='AAAA')
BOMB = '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><annotation>&b;</annotation>'


def form(text, labels, images, files=(), **defaults):
    """A function of a folder, more `files` and other arguments, which writes the set there."""

    def written(root, more=(), text=text, labels=labels, images=images, **others):
        return write(root, text, labels, images, dict(files) | dict(more), **defaults | others)

    return written


def varied(base, more=(), **others):
    return partial(base, more=more, **others)


YOLO = form(yolo, 'labels/{split}/{i}.txt', 'images/{split}/{i}.jpg', {'data.yaml': NAMES})
ROBOFLOW = form(yolo, '{roboflow}/labels/a.rf.{i}.txt', '{roboflow}/images/a.rf.{i}.jpg')
FLAT_YOLO = form(yolo, 'labels/p{n}.txt', 'images/p{n}.png', {'classes.txt': 'cap\npin\nrod\n'})
MAIN = {'ImageSets/Main/trainval.txt': 'p1\np2\np3\np4\np5\n', 'ImageSets/Main/val.txt': 'p4\np5\n'}
VOC = form(voc, 'Annotations/p{n}.xml', 'JPEGImages/p{n}.jpg', MAIN)
LABELIMG = form(voc, '{split}/{i}.xml', '{split}/{i}.JPG')
LABELME = form(labelme, '{split}/p{n}.json', '{split}/p{n}.jpg')
LISTS = {'a.txt': 'D:\\job\\images\\p1.png\n./images/p2.png\n/home/me/images/p3.png', 'b.txt': 'p4.png\n\np5.png 1,2\n'}

SAME = {
    'split below': YOLO,
    'our pictures among the images': varied(YOLO, {'images/train/0.jpg.detections.jpg': 6}),
    'more splits in the YAML': varied(
        YOLO, {'data.yaml': f'train: images/train\nval: images/val\ntrainval: images\nminival: few.txt\n{NAMES}'}
    ),
    'another machine': varied(
        YOLO, {'data.yaml': f'path: C:\\me\\nuts\ntrain: images/train\nval: images\\val\n{NAMES}'}
    ),
    'roboflow': varied(
        ROBOFLOW, {'data.yaml': f'train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}'}
    ),
    'a map, in a YAML of any name': varied(
        ROBOFLOW, {'cfg/Nuts.YML': 'names: {2: rod, 0: cap, 1: pin}', 'runs/args.yaml': 'epochs: [3'}
    ),
    'the test set serves': varied(
        YOLO, {'data.yaml': f'train: [images/train]\nval: gone/val\ntest: images/val\n{NAMES}'}
    ),
    'lists of paths': varied(FLAT_YOLO, LISTS | {'x.yaml': 'train: a.txt\nval: [b.txt]\nnames: classes.txt'}),
    'darknet': form(
        yolo,
        'obj/p{n}.txt',
        'obj/p{n}.jpg',
        {'obj.names': 'cap\n\npin\nrod', 'train.txt': 'data/obj/p1.jpg\ndata/obj/p2.jpg\ndata/obj/p3.jpg'}
        | {'valid.txt': 'data/obj/p4.jpg\ndata/obj/p5.jpg', 'test.txt': ''},
    ),
    'a list of classes in each folder': form(
        lambda scene, image: yolo(scene, image, classes=CLASSES if image < 'p4' else CLASSES[::-1]),
        '{split}/p{n}.txt',
        '{split}/p{n}.jpg',
        {'train/classes.txt': 'cap\npin\nrod', 'val/classes.txt': 'rod\npin\ncap', 'classes.txt': 'nut'},
    ),
    'windows text': varied(YOLO, text=lambda *a: '\r\n' + yolo(*a).replace('\n', ' \r\n\r\n'), encoding='utf-8-sig'),
    'old line ends': varied(YOLO, {'data.yaml': 'nc: 3\rNames: [cap, pin, rod]'}),
    'utf-16': varied(YOLO, encoding='utf-16'),
    'polygon rows': varied(YOLO, text=partial(yolo, polygons=True)),
    'keypoints': varied(
        YOLO, {'data.yaml': f'{NAMES}kpt_shape: [1, 2]'}, text=lambda *a: yolo(*a).replace('\n', ' 0.1 0.1\n')
    ),
    'litter': varied(
        YOLO,
        {'labels/train/9.txt': '0 .5 .5 .2 .2', 'labels/train/notes.txt': 'to do', 'images/test/0.jpg': 0}
        | {'runs/predict/labels/0.txt': '0 .5 .5 .2 .2', 'images/train/0.txt': 'a cap and a pin'},
    ),
    'named pairs of folders': varied(YOLO, labels='nuts_{split}_labels/{i}.jpg.txt', images='nuts_{split}/{i}.jpg'),
    'trainval includes val': VOC,
    'the whole devkit': varied(
        VOC,
        {
            'ImageSets/Main/train.txt': 'p1\np2\np3',
            'ImageSets/Main/cap_train.txt': 'p1 1',
            'ImageSets/Main/trainval.txt': 'p1',
            'SegmentationClass/p1.png': 0,
        }
        | {'ImageSets/Segmentation/train.txt': 'p1', 'ImageSets/Main/test.txt': 'p9', 'JPEGImages/p9.jpg': 0},
    ),
    'folders of any name': varied(VOC, {'masks/p1.png': 0}, labels='boxes/p{n}.xml', images='shots/p{n}.jpg'),
    'split by the images alone': form(voc, 'Annotations/p{n}.xml', 'images/{split}/p{n}.jpg'),
    'older labels beside them': lambda root: VOC(VOC(root), labels='old/p{n}.xml', text=lambda *a: voc([], '')),
    'labelImg': varied(LABELIMG, {'train/unlabelled.jpg': 0}),
    'stale filename': varied(LABELIMG, text=lambda scene, image: voc(scene, '1.JPG')),
    'renamed, in a folder of any name': varied(
        LABELIMG, labels='boxes/{split}/l{n}.xml', images='shots/{split}/p{n}.jpg'
    ),
    'renamed label files': varied(LABELIMG, labels='{split}/label{n}.xml'),
    'the filename picks among namesakes': varied(LABELIMG, {'train/0.png': 0}),
    'size 0, decimals and parts': varied(LABELIMG, text=partial(voc, size=(0, 0), number=' {}.0 ', inside=PART)),
    'labelme': LABELME,
    'other corners': varied(LABELME, text=partial(labelme, corners=(1, 3), imageData='A' * 100_000)),
    'polygons': varied(LABELME, text=partial(labelme, corners=(2, 3, 0, 1))),
    'windows paths': varied(
        LABELME, text=lambda scene, image: labelme(scene, f'..\\{image}'), labels='{split}/json/{n}.json'
    ),
}


@pytest.mark.parametrize('name', SAME)
def test_the_clean_sets_boxes(name, tmp_path):
    assert read(SAME[name](tmp_path)) == CLEAN
    assert prepare(tmp_path, DataOptions()).classes == CLASSES


def row(text):
    return varied(YOLO, {'labels/train/1.txt': f'\n{text}'})


def xml(old, new):
    return varied(VOC, {'Annotations/p2.xml': voc(SCENES[2], 'p2.jpg').replace(old, new)})


REFUSED = {
    'has no labels: no COCO': lambda root: put(root, 'notes.txt', '1 2 3').parent,
    'yolo in labels/train/, labels/val/; voc in train/, val/. Choose with --format': lambda root: YOLO(LABELIMG(root)),
    'data.yaml, other.yaml. Pass one': varied(YOLO, {'other.yaml': 'names: [a]'}),
    'data.yaml is not a valid YOLO': varied(YOLO, {'data.yaml': 'names: [[a]]'}),
    'names is .*a list': varied(YOLO, {'data.yaml': 'names: cap, pin'}),
    'names images/more for train': varied(YOLO, {'data.yaml': f'train: [images/train, images/more]\n{NAMES}'}),
    'leads to no images': varied(ROBOFLOW, {'x.yaml': f'train: ../b/images\nval: ../valid/images\n{NAMES}'}),
    'classes.txt or .*obj.names': varied(FLAT_YOLO, {'obj.names': 'rod\npin\ncap'}),
    '1.txt, line 2, .* has no class 3; it names 3': row('3 .5 .5 .2 .2'),
    'line 2, .* fractions': row('0 48 32 20 20'),
    'line 2, .* of the image': row('0 2.5 .5 .2 .2'),
    'line 2, .* from 0 to 1': row('0 nan .5 .2 .2'),
    'line 2, .* kpt_shape': row('0 .5 .5 .2 .2 .45 .45 2 .55 .55 2'),
    'line 2, .* 6 numbers': row('0 .5 .5 .2 .2 .9'),
    "'0,5' is not a number": row('0 0,5 0,5 0,2 0,2'),
    'line 2, .*class number': row('-1 .5 .5 .2 .2'),
    'labels/val/0.txt, line 1': varied(YOLO, {'labels/val/0.txt': 'oops', 'labels/val/1.txt': ''}),
    'images/train/1.jpg cannot be used': varied(YOLO, {'images/train/1.jpg': 'broken'}),
    'labels/train/1.txt could mean: images/train/1.jpg, images/train/1.png': varied(YOLO, {'images/train/1.png': 0}),
    'a/val, b/val. Name them': lambda root: LABELIMG(root / 'a') and LABELIMG(root / 'b').parent,
    'both Annotations/p1.xml and xml/p1.xml': lambda root: VOC(VOC(root), labels='xml/p{n}.xml'),
    'JPEGImages/p2.jpg is missing': varied(VOC, {'JPEGImages/p2.jpg': None, 'SegmentationClass/p2.png': 0}),
    'val/0.JPG is missing': varied(LABELIMG, {'val/0.JPG': None}, text=lambda scene, image: voc(scene, '1.JPG')),
    'val.txt: p7 is not in': varied(VOC, {'ImageSets/Main/val.txt': 'p4\np7'}),
    'p2.xml .* declares an entity': varied(VOC, {'Annotations/p2.xml': BOMB}),
    'p2.xml is not a Pascal VOC file in UTF-8': xml('</annotation>', ''),
    'starts with <svg>': xml('annotation', 'svg'),
    "object 1 has 'inf' in <xmin>": xml('11', 'inf'),
    "object 1 has 'left' in <xmin>": xml('11', 'left'),
    "p2.xml has 'wide' in <width>": xml('96', 'wide'),
    '1.txt is not Unicode text': lambda root: put(YOLO(root), 'labels/train/1.txt', '# é', 'latin-1').parents[2],
    'a mask that cannot be read': varied(LABELME, text=partial(labelme, more=[MASK])),
    'a mask in an image of 0x64': varied(LABELME, text=partial(labelme, more=[MASK], imageWidth=0)),
    'has one image': lambda root: put(root, 'a.xml', voc(SCENES[1], 'a.jpg')) and put(root, 'a.jpg', '').parent,
    'is not a folder': lambda root: put(root, 'a.txt', ''),
    'object 1 lacks one of': xml('xmin', 'left'),
    'object 1 has no <bndbox>': xml('bndbox', 'robndbox'),
    'object 1 has no <name>': xml('rod', ' '),
    'no <object> directly': xml('object', 'item'),
    'labelled at 192x64': xml('96', '192'),
    'not fractions': varied(VOC, text=partial(voc, number='0.{:02}')),
    'p2.json is not a valid labelme': varied(LABELME, {'train/p2.json': '{"shapes": [{"label": "cap"}]}'}),
    "shape 3 .* 'cuboid'": varied(
        LABELME, text=partial(labelme, more=[dict(label='a', points=[], shape_type='cuboid')])
    ),
}


@pytest.mark.parametrize('message', REFUSED)
def test_refusals_name_the_cause(message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(REFUSED[message](tmp_path))


@pytest.mark.parametrize(
    'data',
    [
        varied(YOLO, {'images/train/x.jpg': 6}),
        varied(YOLO, {'images/train/more/x.jpg': 6, 'labels/train/more/x.txt': ''}),
        varied(YOLO, {'images/train/more/x.jpg': 6, 'data.yaml': f'train: images/train\nval: images/val\n{NAMES}'}),
        varied(LABELIMG, {'train/x.jpg': 6, 'train/x.xml': voc([], 'x.jpg')}),
    ],
)
def test_images_without_objects(data, tmp_path):
    assert read(data(tmp_path)) == BACKGROUND


def test_choosing_among_formats_and_folders(tmp_path):
    export(VOC(tmp_path), first('annotations', bbox=[1, 2, 3, 4]), images='JPEGImages/p{number}.jpg')
    assert read(tmp_path)['val'][4][0] == ('cap', 1, 2, 3, 4)
    assert 'Annotations/, which --format voc reads' in prepare(tmp_path, DataOptions()).summary
    cfg = use_dataset(BASE, tmp_path, format='voc')
    assert loaded(cfg, 'train')[1][1] == SCENES[1] and perfect_score(use_dataset(cfg, tmp_path, scoring_only=True)) == 1
    assert read(tmp_path, train_ann='Annotations', val_ann='ImageSets/Main/val.txt') == CLEAN
    assert read(tmp_path, format='voc', val_ann='val.json')['val'][4][0] == ('cap', 1, 2, 3, 4)
    held = read(tmp_path, format='voc', holdout=True)
    assert held['train'] | held['val'] == CLEAN['train']
    with pytest.raises(ValueError, match='has no labelme labels'):
        read(tmp_path, format='labelme')


@pytest.mark.parametrize('yaml, base', [('nuts/mine.yaml', '{elsewhere}'), ('configs/mine.yaml', '../nuts')])
def test_the_yaml_itself(yaml, base, tmp_path):
    YOLO(tmp_path / 'nuts', {'data.yaml': 'names: [a, b, c]'})
    elsewhere = YOLO(tmp_path / 'original', {'labels/val/0.txt': ''})
    text = f'path: {base.format(elsewhere=elsewhere)}\ntrain: images/train\nval: images/val\n{NAMES}'
    cfg = use_dataset(BASE, put(tmp_path, yaml, text))
    assert data_source(cfg)['root'] == str(tmp_path / 'nuts') and perfect_score(cfg) == 1
    assert use_dataset(cfg, **data_source(cfg)).to_dict() == cfg.to_dict()


def test_a_stored_config_notices_each_change(tmp_path):
    cfg, label = use_dataset(BASE, YOLO(tmp_path)), tmp_path / 'labels/train/1.txt'
    before = label.stat()
    label.write_text('1' + label.read_text()[1:])
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert loaded(cfg, 'train')[2][1][0][0] == 'pin'
    put(tmp_path, 'data.yaml', 'names: [cap, rod, pin]')
    assert loaded(cfg, 'train')[2][1] == SCENES[2]
    label.unlink()
    assert loaded(cfg, 'train')[2][1] == []
    label.write_text(yolo(SCENES[3], ''))
    assert loaded(cfg, 'train')[2][1] == SCENES[3]
    shutil.rmtree(tmp_path / 'labels/val')
    with pytest.raises(ValueError, match='labels/val'):
        loaded(cfg, 'test')


def test_unchanged_label_files_are_parsed_once(tmp_path, monkeypatch):
    read(VOC(tmp_path))
    monkeypatch.setattr(VocReader, 'read', None)
    assert read(tmp_path) == CLEAN


@pytest.mark.parametrize('data', [VOC, form(voc, 'Annotations/p{n}.xml', 'JPEGImages/p{n}.jpg'), FLAT_YOLO])
def test_scoring_reads_only_what_it_scores(data, tmp_path):
    cfg = use_dataset(BASE, data(tmp_path))
    scored = set(loaded(cfg, 'test'))
    gone, *spoilt = sorted(SCENES.keys() - scored)
    next(tmp_path.glob(f'*mages/p{gone}.*')).unlink()
    for path in (path for number in spoilt for path in tmp_path.glob(f'*/p{number}.*')):
        path.write_text('broken')
    again = use_dataset(cfg, tmp_path, scoring_only=True, model_classes=CLASSES)
    assert set(loaded(again, 'test')) == scored and perfect_score(again) == 1


@pytest.mark.parametrize(
    'data',
    [
        varied(LABELIMG, labels='boxes/cam{n}/left.xml', images='shots/cam{n}/left.jpg'),
        varied(YOLO, {'data.yaml': f'train: images\nval: ../valid/images\n{NAMES}'}),
        varied(FLAT_YOLO, {'test.txt': 'extra/x.jpg', 'extra/x.jpg': 0}),
    ],
    ids=['folders reuse a name', 'the split is not there', 'an unlabelled test list'],
)
def test_without_a_validation_set_a_fifth_is_held_out(data, tmp_path):
    splits = read(data(tmp_path))
    assert len(splits['val']) == 1 and len(splits['train']) == 4 and splits['train'] | splits['val'] == SCENES


def test_a_test_folder_is_not_trained_on_unless_it_is_named(tmp_path):
    LABELIMG(
        tmp_path, {'test/x.xml': voc(SCENES[1], ''), 'test/x.jpg': 6, 'test/X.xml': voc(SCENES[2], ''), 'test/X.jpg': 0}
    )
    (tmp_path / 'train').rename(tmp_path / 'all')
    assert read(tmp_path) == CLEAN
    shutil.rmtree(tmp_path / 'val')
    splits = read(tmp_path, train_ann='test')
    assert len(splits['val']) == 1 and splits['train'] | splits['val'] == {6: SCENES[1], 0: SCENES[2]}


def test_another_splits_image_does_not_stand_in(tmp_path):
    shutil.rmtree(LABELIMG(tmp_path, labels='xml/{split}/{i}.xml') / 'val')
    with pytest.raises(ValueError, match='val/0.jpg is missing'):
        read(tmp_path)


def test_a_link_or_a_folders_name_does_not_bend_a_seeded_split(tmp_path):
    write(tmp_path, voc, '{roboflow}/p{n}.xml', '{roboflow}/p{n}.jpg')
    (tmp_path / 'train').rename(tmp_path / 'flasks')
    (tmp_path / 'valid').rename(tmp_path / 'test tubes')
    (tmp_path / 'link').symlink_to('flasks')
    splits = read(tmp_path)
    assert len(splits['val']) == 1 and len(splits['train']) == 4 and splits['train'] | splits['val'] == SCENES


def test_yolo_fractions_are_of_the_upright_image(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(1, (64, 96)).save(YOLO(tmp_path) / 'images/train/0.jpg', exif=exif)
    assert read(tmp_path) == read(tmp_path, need_images=False) == CLEAN
    with pytest.raises(ValueError, match='EXIF'):
        use_dataset(small_config(color_type='color_ignore_orientation'), tmp_path)


def test_class_names_stay_text_and_in_a_stable_order(tmp_path):
    YOLO(tmp_path / 'a', {'data.yaml': 'names: [no, 007, 1.10, unused]'})
    YOLO(tmp_path / 'b', {'data.yaml': None})
    LABELIMG(
        tmp_path / 'c', text=lambda *a: voc(*a).replace('cap', 'M10').replace('pin', 'm8').replace('rod', 'o\u0308')
    )
    found = [prepare(tmp_path / name, DataOptions()).classes for name in 'abc']
    assert found == [('no', '007', '1.10', 'unused'), ('0', '1', '2'), ('m8', 'M10', '\xf6')]
    assert 'go by their numbers' in prepare(tmp_path / 'b', DataOptions()).summary


def test_voc_objects(tmp_path):
    polygon = '<polygon><x1>4</x1><y1>6</y1><x2>34</x2><y2>6</y2><x3>4</x3><y3>26</y3></polygon>'
    turned = '<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>'
    scenes = {
        '<difficult>1</difficult>': (4, 6, 30, 20),
        polygon: (3, 6, 31, 20),
        turned: (10, 20, 30, 20),
        '<difficult>0</difficult>': (-1, -1, 4, 4),  # from a tool that counts from 0
        '<pose/>': (19, 29, -8, -8),
        '<truncated/>': (4, 0, 30, 1),  # in the first row of pixels
        '': (5, 5, 1, 1),  # a click
    }
    parts = [voc([('cap', *box)], '', inside=inside).split('\n')[1] for inside, box in scenes.items()]
    text = f'<annotation>{"".join(parts)}</annotation>'
    objects, summary = first_objects(LABELIMG(tmp_path, {'train/0.xml': text, 'train/2.xml': voc(SCENES[1], '')}))
    boxes = [[4, 6, 30, 20], [3, 6, 31, 20], [15, 15, 20, 30], [0, 0, 3, 3], [10, 20, 10, 10], [4, 0, 30, 1]]
    assert [one['bbox'] for one in objects] == [pytest.approx(box) for box in boxes]
    assert [one['iscrowd'] for one in objects] == [1, 0, 0, 0, 0, 0] and '1 difficult' in summary
    assert (objects[1]['segmentation'], objects[1]['area']) == ([[4, 6, 34, 6, 4, 26]], 300)


def test_labelme_shapes(tmp_path):
    Image.new('1', (5, 3), 1).save(png := io.BytesIO(), 'PNG')
    shapes = [
        dict(label='cap', points=[[7, 9], [11, 11]], shape_type='mask', mask=base64.b64encode(png.getvalue()).decode()),
        dict(label='cap', points=[[0, 0], [8, 0], [0, 8]], group_id=0),
        dict(label='pin', points=[[40, 30], [46, 38]], shape_type='circle', group_id=0),
        dict(label='cap', points=[[20, 20], [28, 20], [20, 28]], group_id=0),
        dict(label='eye', points=[[1, 1]], shape_type='point'),
        dict(label='__ignore__', points=[[0, 0], [8, 0], [0, 8]]),
    ]
    objects, summary = first_objects(LABELME(tmp_path, {'train/p1.json': labelme([], 'p1.jpg', more=shapes)}))
    assert [one['bbox'] for one in objects] == [[7, 9, 5, 3], [0, 0, 28, 28], pytest.approx([30, 20, 20, 20])]
    assert [one['area'] for one in objects] == [15, 64, pytest.approx(314, abs=3)] and '1 points and lines' in summary
    assert rle.decode(objects[0]['segmentation'])[9:12, 7:12].all() and len(objects[1]['segmentation']) == 2


def test_polygon_rows_are_masks(tmp_path):
    objects, _ = first_objects(YOLO(tmp_path, text=partial(yolo, polygons=True)))
    assert objects[0]['segmentation'] == [[4, 6, 34, 6, 34, 26, 4, 26]]


def test_the_summary_counts_what_was_passed_over(tmp_path):
    def remarks(root):
        return set(re.findall(r'train: (\d+ (?:label files|images (?:without a|in folders)) \w+)', summary(root)))

    def summary(root):
        return prepare(root, DataOptions()).summary

    assert remarks(SAME['litter'](tmp_path / 'a')) >= {'1 label files without'}
    unlabelled = dict.fromkeys(['train/x.jpg', 'train/y.jpg', 'train/more/z.jpg'], 0)
    assert remarks(LABELIMG(tmp_path / 'b', unlabelled)) == {'2 images without a label', '1 images in folders without'}
    assert remarks(LABELIMG(tmp_path / 'c')) == set()
    assert 'names gone/val, which is not there' in summary(
        YOLO(tmp_path / 'd', {'data.yaml': f'train: images/train\nval: gone/val\n{NAMES}'})
    )


@pytest.mark.parametrize(
    'options, message',
    [
        (dict(format='xml'), "no format 'xml'"),
        (dict(format='coco'), 'no COCO annotation file'),
        (dict(val_ann='..'), 'is not inside'),
    ],
)
def test_options_that_do_not_fit_the_folder(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(LABELIMG(tmp_path), **options)


@pytest.mark.parametrize('data, training', [(export, 'train.json'), (LABELIMG, 'train')])
def test_nothing_is_held_out_of_a_validation_set(data, training, tmp_path):
    (data(tmp_path / 'data') / training).rename(tmp_path / training)
    with pytest.raises(ValueError, match='has no training'):
        read(tmp_path / 'data', holdout=True)


def test_a_lone_folder_called_train_is_not_taken_for_all_the_data(tmp_path):
    (write(tmp_path, voc, '{split}/p{n}.xml', '{split}/p{n}.jpg') / 'val').rename(tmp_path / 'bus')
    with pytest.raises(ValueError, match='2 labelled images outside train/, such as bus/p4.jpg'):
        read(tmp_path)
    every = read(tmp_path, train_ann='.')
    assert every['train'] | every['val'] == SCENES and read(tmp_path, val_ann='bus') == CLEAN


def test_labelled_images_that_no_list_names_are_counted(tmp_path):
    assert 'neither' not in prepare(VOC(tmp_path), DataOptions()).summary
    VOC(tmp_path, {'Annotations/new.xml': voc(SCENES[1], ''), 'JPEGImages/new.jpg': 0})
    assert '1 labelled images are in neither split, such as JPEGImages/new' in prepare(tmp_path, DataOptions()).summary


def test_result_files_name_the_classes_also_those_that_the_split_lacks(tmp_path):
    cfg = use_dataset(BASE, LABELIMG(tmp_path / 'data', {'val/0.xml': voc(SCENES[4][1:], '')}))
    perfect_score(cfg, outfile_prefix=str(tmp_path / 'found'))
    found = json.loads((tmp_path / 'found.bbox.json').read_text())
    expected = [('val/0.JPG', 'cap'), ('val/0.JPG', 'rod'), ('val/1.JPG', 'pin')]
    assert [(one['image_id'], one['category_id']) for one in found] == expected


@pytest.mark.skipif(sys.platform != 'linux', reason='other systems have no such names')
def test_a_name_that_is_not_text_is_named(tmp_path):
    with pytest.raises(ValueError, match=r'train/caf.xe90.jpg. is not UTF-8'):
        read(YOLO(tmp_path, labels='labels/{split}/caf\udce9{i}.txt', images='images/{split}/caf\udce9{i}.jpg'))
