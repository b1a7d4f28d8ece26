"""Each family of detectors, from random weights, learns to find the objects of two pictures."""

import pytest
import torch
from helpers import CASCADE, FASTER, MASK, RETINA, batch, build, objects, tiny, total
from mmdet.structures.mask import BitmapMasks
from torchvision.ops import box_iou

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.walking import sections

SIDE, WIDTH = 64, 16
BOXES = [[[4, 6, 28, 26], [34, 30, 58, 60]], [[30, 4, 60, 28], [6, 34, 28, 58]]]
LABELS = [[0, 1], [2, 0]]


def pictures():
    """Each object is a coloured box that lacks its lower right quarter."""
    images, samples = batch((2, 2), height=SIDE, width=SIDE)
    images *= 0.1
    for image, sample, boxes, labels in zip(images, samples, BOXES, LABELS):
        masks = torch.zeros(2, SIDE, SIDE, dtype=torch.uint8)
        for mask, (x1, y1, x2, y2), label in zip(masks, boxes, labels):
            mask[y1:y2, x1:x2] = 1
            mask[(y1 + y2) // 2 :, (x1 + x2) // 2 :] = 0
            image[label] += 2 * mask
        sample.gt_instances = objects(boxes, labels)
        sample.gt_instances.masks = BitmapMasks(masks.numpy(), SIDE, SIDE)
    return images, samples


def small(name):
    """Three narrow levels, and anchors of the objects' size."""
    cfg = swap_in_augfpn(tiny(name))
    model = cfg.model
    model.backbone.update(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(0, 1, 2), frozen_stages=-1)
    model.neck.update(in_channels=[8, 16, 32], start_level=0, num_outs=3)
    for _, section in sections(model):
        section.update({key: WIDTH for key, value in section.items() if key.endswith('channels') and value == 32})
        if 'featmap_strides' in section:
            section.update(featmap_strides=[4, 8, 16], start_as_fpn=False)
            section.roi_layer.sampling_ratio = 1
        if 'ratios' in section:
            section.clear()
            section.update(type='AnchorGenerator', strides=[4, 8, 16], scales=[3], ratios=[1.0])
        if 'fc_out_channels' in section:
            section.fc_out_channels = 64
    if name == RETINA:
        model.bbox_head.stacked_convs = 1
        model.aux_bbox_head = dict(fc_out_channels=32)
        model.aux_train_cfg = dict(sampler=dict(num=8), proposals=dict(nms_pre=20))
    return cfg


def mask_rcnn():
    cfg = small(MASK)
    cfg.model.roi_head.mask_head.num_convs = 1
    cfg.model.roi_head.mask_roi_extractor.roi_layer.output_size = 7
    cfg.model.train_cfg.rcnn.mask_size = 14
    return cfg


def cascade_rcnn():
    return load_config(small(CASCADE), {'model.roi_head.mask_head': None, 'model.roi_head.mask_roi_extractor': None})


def cross_grid_rpn():
    cfg = small(FASTER)
    anchors = cfg.model.rpn_head.anchor_generator
    cfg.model.train_cfg.rpn.assigner = dict(type='YOLOv5CrossGridAssigner', prior_generator=anchors, ratio_thr=2)
    return cfg


def cross_grid_yolo():
    cfg = small(RETINA)
    anchors = dict(type='YOLOAnchorGenerator', strides=[4, 8, 16], base_sizes=[[(4, 4)], [(16, 16)], [(32, 32)]])
    head = dict(
        type='YOLOv5CrossGridHead', num_classes=3, in_channels=WIDTH, anchor_generator=anchors, scale_gains=False
    )
    kept = {key: cfg.model[key] for key in ('backbone', 'neck', 'test_cfg')}
    cfg.model = dict(type='SingleStageDetector', bbox_head=head, **kept)
    return cfg


FAMILIES = {
    'Faster R-CNN': lambda: small(FASTER),
    'Mask R-CNN': mask_rcnn,
    'Cascade R-CNN': cascade_rcnn,
    'RetinaNet': lambda: small(RETINA),
    'cross-grid RPN': cross_grid_rpn,
    'cross-grid YOLO': cross_grid_yolo,
}


@torch.no_grad()
def finds_every_object(model, images, samples):
    """Whether the two best detections of each picture are its two objects."""
    for sample in model.eval().predict(images, samples):
        found, truth = sample.pred_instances[:2], sample.gt_instances
        is_right = (box_iou(truth.bboxes, found.bboxes) > 0.6) & (truth.labels[:, None] == found.labels)
        if 'masks' in found:
            ours, wanted = found.masks.flatten(1), truth.masks.to_tensor(torch.bool, 'cpu').flatten(1)[:, None]
            is_right &= (ours & wanted).sum(2) / (ours | wanted).sum(2) > 0.8  # a full box has 0.75
        if not is_right.any(dim=1).all():
            return False
    return True


@pytest.mark.parametrize('family', FAMILIES)
def test_overfits_two_pictures(family):
    model, data = build(FAMILIES[family]()), pictures()
    optimiser = torch.optim.Adam(model.parameters(), 2e-3, betas=(0.8, 0.95), foreach=True)
    assert not finds_every_object(model, *data)
    for _ in range(20):
        model.train()
        for _ in range(10):
            optimiser.zero_grad()
            total(losses := model.loss(*data)).backward()
            optimiser.step()
        if finds_every_object(model, *data):
            return
    pytest.fail(f'Not learnt in 200 steps: {losses}')
