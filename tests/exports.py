"""One tiny labelled set, the means to write it as labelling tools do, and to see what a config makes of it."""

import json
from pathlib import Path

import mmcv
import numpy as np
import torch
from mmdet.registry import DATASETS, METRICS
from mmengine import Config
from PIL import Image

CLASSES = ('cap', 'pin', 'rod')
TRUTH = dict(
    train=[[('cap', 4, 6, 30, 20), ('pin', 50, 30, 40, 28)], [('rod', 10, 20, 44, 36)], [('cap', 58, 34, 38, 30)]],
    val=[[('cap', 6, 30, 26, 22), ('rod', 52, 4, 34, 18)], [('pin', 14, 10, 32, 24)]],
)
SCENES = dict(enumerate(TRUTH['train'] + TRUTH['val'], 1))


def records():
    """Clean COCO dicts by split. A picture's grey level tells which one it is."""
    splits, number = {}, 0
    for split, scenes in TRUTH.items():
        images, annotations = [], []
        for scene in scenes:
            number += 1
            images.append(dict(id=number, file_name=f'p{number}.jpg', width=96, height=64))
            for name, *box in scene:
                ids = dict(id=len(annotations) + 1, image_id=number, category_id=CLASSES.index(name) + 1)
                annotations.append(dict(**ids, bbox=box, area=box[2] * box[3], iscrowd=0))
        categories = [dict(id=id, name=name) for id, name in enumerate(CLASSES, 1)]
        splits[split] = dict(info={}, images=images, annotations=annotations, categories=categories)
    return splits


def picture(number, size=(96, 64)):
    return Image.fromarray(np.full((size[1], size[0], 3), 40 * number, np.uint8))


def export(root, edit=None, files='{split}.json', images='images/p{number}.jpg', encoding='utf-8', names=None):
    """`edit(coco, split)` changes the records; the other arguments are patterns for paths and `file_name`."""
    for split, coco in records().items():
        for index, image in enumerate(coco['images']):
            fields = dict(split=split, Split=split.title(), number=image['id'], index=index)
            path = Path(root, images.format(**fields))
            path.parent.mkdir(parents=True, exist_ok=True)
            picture(image['id']).save(path)
            image['file_name'] = names.format(**fields) if names else path.name
        if edit:
            edit(coco, split)
        path = Path(root, files.format(**fields))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(coco, ensure_ascii=False), encoding=encoding)
    return root


def each(kind, **changes):
    """An edit that sets fields of every record of a kind, from functions of the record; None removes the field."""

    def edit(coco, split):
        for record in coco[kind]:
            for key, change in changes.items():
                record.pop(key) if change is None else record.update({key: change(record)})

    return edit


def both(*edits):
    return lambda coco, split: [edit(coco, split) for edit in edits]


def only(wanted, edit):
    return lambda coco, split: split == wanted and edit(coco, split)


def renumber(kind, reference, change):
    return both(
        each(kind, id=lambda r: change(r['id'])), each('annotations', **{reference: lambda r: change(r[reference])})
    )


def corners(record):
    x, y, w, h = record['bbox']
    return [x, y, x + w, y + h]


def outline(record):
    x1, y1, x2, y2 = corners(record)
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def first(kind, **fields):
    return lambda coco, split: coco[kind][0].update(fields)


def add(kind, **fields):
    return lambda coco, split: coco[kind].insert(0, fields)


def loaded(cfg, split):
    """The objects of each picture, by the number that its pixels show."""
    dataset = DATASETS.build(cfg[f'{split}_dataloader'].dataset)
    scenes = {}
    for record in map(dataset.get_data_info, range(len(dataset))):
        objects = []
        for instance in record['instances']:
            x1, y1, x2, y2 = (round(value, 6) for value in instance['bbox'])
            objects.append((dataset.metainfo['classes'][instance['bbox_label']], x1, y1, x2 - x1, y2 - y1))
        scenes[round(mmcv.imread(record['img_path']).mean() / 40)] = record, objects
    return scenes


def perfect_score(cfg, classes=CLASSES, **options):
    return perfectly_scored(cfg, classes, **options)[1]['coco/bbox_mAP']


def perfectly_scored(cfg, classes=CLASSES, **options):
    """The metric, and its figures for detections that equal the objects."""
    metric = METRICS.build(dict(cfg.test_evaluator, classwise=True, **options))
    metric.dataset_meta = dict(cfg.test_dataloader.dataset.metainfo)
    scenes = loaded(cfg, 'test')
    for number, (record, _) in scenes.items():
        boxes = torch.tensor([corners(dict(bbox=box)) for _, *box in SCENES[number]]).float()
        labels = torch.tensor([classes.index(name) for name, *_ in SCENES[number]])
        found = dict(bboxes=boxes, labels=labels, scores=torch.ones(len(boxes)))
        metric.process({}, [dict(img_id=record['img_id'], ori_shape=(64, 96), pred_instances=found)])
    return metric, metric.evaluate(len(scenes))


def small_config(*steps, channels=3, **loading):
    """The parts of a config that bear on its data. `steps` follow the loading of image and boxes."""
    pipeline = [dict(type='LoadImageFromFile', **loading), dict(type='LoadAnnotations'), *steps]
    dataset = dict(type='CocoDataset', pipeline=pipeline, filter_cfg=dict(filter_empty_gt=True, min_size=32))
    dataset['serialize_data'] = False  # which collects garbage, for a fifth of a second
    model = dict(backbone=dict(type='ResNet', in_channels=channels), roi_head=dict(bbox_head=dict(num_classes=80)))
    loaders = {f'{split}_dataloader': dict(dataset=dataset) for split in ('train', 'val', 'test')}
    return Config(dict(default_scope='mmdet', model=model, **loaders))
