"""Images with hundreds of objects are detected and scored in full."""

import json

import numpy as np
import pytest
import torch
from exports import export, small_config
from mmdet.evaluation import CocoMetric
from pycocotools import mask as rle

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.crowding import make_room
from mmdet_augfpn.data import SourceIdCocoMetric


def truth(boxes, labels, crowds=()):
    """One image of 256x256."""
    annotations = [
        dict(id=id, image_id=1, category_id=int(label) + 1, bbox=box, area=box[2] * box[3], iscrowd=int(id in crowds))
        for id, (box, label) in enumerate(zip(boxes.tolist(), labels), 1)
    ]
    for one in annotations:
        x, y, w, h = one['bbox']
        one['segmentation'] = [[x, y, x + w, y, x + w, y + h, x, y + h]]
    categories = [dict(id=1, name='a'), dict(id=2, name='b')]
    return dict(info={}, images=[dict(id=1, width=256, height=256)], categories=categories, annotations=annotations)


def score(metric, coco, boxes, labels, tmp_path, **options):
    (tmp_path / 'truth.json').write_text(json.dumps(coco))
    metric = metric(str(tmp_path / 'truth.json'), metric=['bbox', 'segm'], classwise=True, **options)
    metric.dataset_meta = dict(classes=('a', 'b'))
    corners = torch.tensor(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])).float()
    masks = rle.frPyObjects(boxes.astype(float), 256, 256)
    found = dict(bboxes=corners, labels=torch.tensor(labels), scores=torch.linspace(1, 0.1, len(boxes)), masks=masks)
    metric.process({}, [dict(img_id=1, ori_shape=(256, 256), pred_instances=found)])
    return metric.evaluate(1)


def grid(count):
    return np.array([[4 * (number % 60), 4 * (number // 60), 3, 3] for number in range(count)])


def test_every_detection_counts_in_a_crowd(tmp_path):
    boxes, labels = grid(1300), [0] * 1200 + [1] * 100
    scores = score(SourceIdCocoMetric, truth(boxes, labels), boxes[:1250], labels[:1250], tmp_path)
    half = round(51 / 101, 3)  # COCO samples 101 recalls
    assert (scores['coco/a_precision'], scores['coco/b_precision'], scores['coco/bbox_mAP_l']) == (1, half, -1)
    assert scores['coco/bbox_mAP'] == scores['coco/segm_mAP'] == scores['coco/segm_mAP_50'] == round(152 / 202, 3)


def test_ordinary_data_keeps_cocos_figures(tmp_path):
    boxes, labels = grid(130), [0] * 130
    ours, stock = (
        score(metric, truth(boxes[29:], labels, crowds=[1]), boxes, labels, tmp_path)
        for metric in (SourceIdCocoMetric, CocoMetric)
    )
    assert ours == pytest.approx(stock, nan_ok=True) and ours['coco/bbox_mAP'] < 0.6


def test_caps_of_a_two_stage_detector():
    cfg = load_config('mmdet::cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py')
    assert not make_room(cfg, 100, keep_model=False)
    make_room(cfg, 300, keep_model=True)
    test, train = cfg.model.test_cfg, cfg.model.train_cfg
    assert (test.rcnn.max_per_img, test.rpn.max_per_img, train.rpn_proposal.max_per_img) == (500, 1000, 2000)
    assert train.rpn.assigner.type == 'MaxIoUAssigner'
    make_room(cfg, 3000, keep_model=False)
    assert (test.rcnn.max_per_img, test.rpn.max_per_img, train.rpn_proposal.max_per_img) == (4500, 9000, 9000)
    assert test.rpn.nms_pre == train.rpn_proposal.nms_pre == 18_000
    assert train.rpn.assigner.type == train.rcnn[2].assigner.type == 'FastMaxIoUAssigner'
    assert not make_room(cfg, 3000, keep_model=False)


@pytest.mark.parametrize('keep_model, count', [(False, 500), (True, 100)])
def test_a_detector_with_queries_reports_no_more_boxes_than_it_has(keep_model, count):
    cfg = small_config()
    cfg.model.update(num_queries=100, test_cfg=dict(max_per_img=100))
    make_room(cfg, 300, keep_model)
    assert cfg.model.num_queries == cfg.model.test_cfg.max_per_img == count


def test_the_data_sets_the_caps(tmp_path):
    def crowd(coco, split):
        if split == 'val':
            coco['annotations'] = [dict(image_id=4, category_id=1, bbox=[n % 90, 2, 3, 3]) for n in range(101)]

    cfg = small_config()
    cfg.model.test_cfg, cfg.tta_model = dict(nms_pre=-1, max_per_img=100), dict(tta_cfg=dict(max_per_img=100))
    cfg = use_dataset(cfg, export(tmp_path, crowd))
    assert cfg.model.test_cfg == dict(nms_pre=-1, max_per_img=200) and cfg.tta_model.tta_cfg.max_per_img == 200


def test_a_recipe_that_trains_on_crops_makes_room_only_for_testing():
    cfg = load_config('faster_rcnn_fpn_mobilenetv2_quick')
    make_room(cfg, 300, keep_model=False)
    assert (cfg.model.train_cfg.rpn_proposal.max_per_img, cfg.model.test_cfg.rpn.max_per_img) == (100, 1000)
    cfg.fit_to_data = None
    make_room(cfg, 300, keep_model=False)
    assert cfg.model.train_cfg.rpn_proposal.max_per_img == 1000
