import json
import math

import pytest
import torch
from helpers import FASTER, RETINA, VECTORS, batch, build, close, objects, random_boxes, tiny, total
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps
from mmengine import ConfigDict, MessageHub
from mmengine.structures import InstanceData
from torch.utils._python_dispatch import TorchDispatchMode

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.models.dense_heads.cross_grid_head import DEFAULT_ANCHORS
from mmdet_augfpn.models.task_modules import YOLOv5CrossGridAssigner, YOLOv5CrossGridCoder

SIZES = [(12, 16), (6, 8), (3, 4)]
CODER = dict(type='YOLOv5CrossGridCoder')
CORNERS = dict(type='AnchorGenerator', scales=[2], ratios=[0.5, 1, 2], strides=[8, 16, 32])


def rows(matches):
    return sorted(map(tuple, torch.stack(matches, 1).tolist()))


def priors_of(generator):
    return torch.cat(TASK_UTILS.build(generator).grid_priors(SIZES, device='cpu'))


def plain_loop(boxes, num_cells, anchor_match):
    def cells(u, n):
        near = (
            math.floor(u) - 1
            if u % 1 < 0.5 and u > 1
            else math.floor(u) + 1
            if u % 1 > 0.5 and u < n - 1
            else math.floor(u)
        )
        return [min(max(cell, 0), n - 1) for cell in (math.floor(u), near)]

    anchors = {
        (level, a): size for level, sizes in enumerate(DEFAULT_ANCHORS['base_sizes']) for a, size in enumerate(sizes)
    }
    found = set()
    for gt, (x1, y1, x2, y2) in enumerate(boxes.tolist()):
        w, h = x2 - x1, y2 - y1
        iou = {key: (i := min(w, aw) * min(h, ah)) / (w * h + aw * ah - i) for key, (aw, ah) in anchors.items()}
        fitting = [key for key, (aw, ah) in anchors.items() if max(w / aw, aw / w, h / ah, ah / h) < 4]
        for level, anchor in fitting if anchor_match == 'ratio' else [max(iou, key=iou.get)]:
            stride, (height, width) = 8 << level, SIZES[level]
            xs, ys = cells((x1 + x2) / 2 / stride, width), cells((y1 + y2) / 2 / stride, height)
            found |= {(gt, level, anchor, ys[i], xs[j]) for i, j in [(0, 0), (0, 1), (1, 0), (1, 1)][:num_cells]}
    return sorted(found)


@pytest.mark.parametrize(
    'case', json.loads((VECTORS / 'cross_grid_matches.json').read_text()), ids=lambda case: case['name']
)
def test_matches_yolov5(case):
    generator = dict(type='YOLOAnchorGenerator', strides=case['strides'], base_sizes=case['base_sizes'])
    sizes = [(case['height'] // s, case['width'] // s) for s in case['strides']]
    matches = YOLOv5CrossGridAssigner(generator, case['ratio_thr']).match(
        torch.tensor(case['boxes']).reshape(-1, 4), sizes
    )
    assert rows(matches) == list(map(tuple, case['matches']))


@pytest.mark.parametrize('num_cells', [1, 3, 4])
@pytest.mark.parametrize('anchor_match', ['ratio', 'best_iou'])
def test_match_equals_a_plain_loop(num_cells, anchor_match):
    shifted = random_boxes(60) + torch.randn(60, 2).repeat(1, 2) * 60  # many centres lie outside
    boxes = torch.cat([random_boxes(60), shifted, random_boxes(60).div(4).round() * 4 + torch.tensor([0, 0, 4, 4])])
    assigner = YOLOv5CrossGridAssigner(DEFAULT_ANCHORS, num_cells=num_cells, anchor_match=anchor_match)
    assert rows(assigner.match(boxes, SIZES)) == plain_loop(boxes, num_cells, anchor_match)


def test_assign_gives_each_matched_prior_its_best_object():
    boxes, priors = (torch.cat([random_boxes(30), torch.tensor([[118.0, 86, 150, 120]])]), priors_of(DEFAULT_ANCHORS))
    claims = torch.zeros(len(boxes), len(priors))
    for gt, level, anchor, y, x in plain_loop(boxes, 3, 'ratio'):
        claims[gt, 3 * (sum(h * w for h, w in SIZES[:level]) + y * SIZES[level][1] + x) + anchor] = 1
    best, winner = (claims * (1 + bbox_overlaps(boxes, priors))).max(0)
    result = YOLOv5CrossGridAssigner(DEFAULT_ANCHORS).assign(
        InstanceData(priors=priors), objects(boxes, torch.arange(31))
    )
    assert torch.equal(result.gt_inds, (winner + 1) * (best > 0))
    assert torch.equal(result.labels, result.gt_inds - 1)


def test_the_order_of_objects_does_not_matter_even_in_ties():
    boxes = torch.tensor([[40.0, 40, 60, 62], [41, 40, 61, 62], [40, 40, 60, 62], [40, 41, 62, 61]])
    truth, priors = objects(boxes, [0, 1, 2, 3]), InstanceData(priors=priors_of(DEFAULT_ANCHORS))
    labels = [
        YOLOv5CrossGridAssigner(DEFAULT_ANCHORS).assign(priors, truth[torch.randperm(4)]).labels for _ in range(12)
    ]
    assert all(torch.equal(labels[0], other) for other in labels) and (labels[0] >= 0).any()


def test_corner_anchors_take_the_nearest_centre():
    priors = priors_of(CORNERS)
    result = YOLOv5CrossGridAssigner(CORNERS, 1.2, 1).assign(InstanceData(priors=priors), objects([[39, 23, 55, 39]]))
    assert priors[result.gt_inds > 0].tolist() == [[40, 24, 56, 40]]


def test_filtered_priors_get_the_assignment_that_they_had():
    priors, truth, assigner = priors_of(CORNERS), objects(random_boxes(80)), YOLOv5CrossGridAssigner(CORNERS)
    inside = (priors >= 0).all(1) & (priors[:, 2] < 128) & (priors[:, 3] < 96)
    whole, part = (assigner.assign(InstanceData(priors=p), truth).gt_inds for p in (priors, priors[inside]))
    assert torch.equal(whole[inside], part)


def test_crowd_regions_are_ignored():
    priors = priors_of(DEFAULT_ANCHORS)
    result = YOLOv5CrossGridAssigner(DEFAULT_ANCHORS).assign(
        InstanceData(priors=priors), objects([]), objects([[0, 0, 64, 96]])
    )
    assert torch.equal(result.gt_inds, -((priors[:, 0] + priors[:, 2]) / 2 < 64).long())


def test_memory_is_linear_in_the_objects():
    largest = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **kwargs or {})
            largest.append(result.numel() if torch.is_tensor(result) else 0)
            return result

    priors, truth = priors_of(DEFAULT_ANCHORS), objects(random_boxes(10_000))
    with Recorder():
        YOLOv5CrossGridAssigner(DEFAULT_ANCHORS).assign(InstanceData(priors=priors), truth)
    assert max(largest) <= 4 * 27 * len(truth) < len(priors) * len(truth) / 5


def test_objects_that_fit_no_anchor_are_logged(monkeypatch):
    said = []
    monkeypatch.setattr(
        'mmdet_augfpn.models.task_modules.unmatched_share.print_log', lambda text, *_: said.append(text)
    )
    truth = objects([[10, 10, 40, 40], [10, 10, 11, 11], [5, 5, 5, 5], [20, 20, 50, 60]] * 150)
    YOLOv5CrossGridAssigner(DEFAULT_ANCHORS).assign(InstanceData(priors=priors_of(DEFAULT_ANCHORS)), truth)
    assert MessageHub.get_current_instance().get_scalar('train/unmatched').current() == 0.5
    assert 'augfpn anchors' in said[0]


def test_priors_that_cannot_be_placed_are_refused():
    twice = dict(type='YOLOAnchorGenerator', strides=[8, 16, 32], base_sizes=[[(20, 20)]] * 3)
    with pytest.raises(ValueError, match='same shape'):
        YOLOv5CrossGridAssigner(twice).assign(InstanceData(priors=priors_of(twice)), objects([]))
    ours = priors_of(DEFAULT_ANCHORS)
    for others in (ours + 3, ours - 32, ours + torch.tensor([-1, 0, 1, 0])):  # between cells, before them, wider
        with pytest.raises(ValueError, match='prior_generator'):
            YOLOv5CrossGridAssigner(DEFAULT_ANCHORS).assign(InstanceData(priors=others), objects([]))


def yolov3_head(**coder):
    assigner = dict(type='YOLOv5CrossGridAssigner', prior_generator=DEFAULT_ANCHORS, **coder)
    layers = dict(num_classes=3, in_channels=[4] * 3, out_channels=[4] * 3, featmap_strides=[8, 16, 32])
    return MODELS.build(
        dict(
            type='YOLOV3Head',
            anchor_generator=DEFAULT_ANCHORS,
            train_cfg=ConfigDict(assigner=assigner),
            **layers,
            **coder,
        )
    )


def test_in_yolov3_head_every_neighbour_cells_target_decodes_to_its_box():
    head, truth = yolov3_head(bbox_coder=CODER), objects([[33, 21, 68, 70]])
    priors = head.prior_generator.grid_priors(SIZES, device='cpu')
    targets, _ = head._get_targets_single(priors, head.responsible_flags(SIZES, truth.bboxes, 'cpu'), truth)
    positive, strides = (targets[:, 4] > 0, torch.cat([torch.full((len(p),), 8 << i) for i, p in enumerate(priors)]))
    assert positive.sum() == len(plain_loop(truth.bboxes, 3, 'ratio')) > 9
    close(
        YOLOv5CrossGridCoder().decode(torch.cat(priors), targets[:, :4], strides)[positive],
        truth.bboxes.expand(positive.sum(), 4),
    )
    assert total(head.loss([torch.randn(2, 4, *size) for size in SIZES], batch()[1])).isfinite()


def test_the_stock_yolo_coder_is_refused():
    with pytest.raises(ValueError, match='YOLOv5CrossGridCoder'):
        yolov3_head().loss([torch.randn(2, 4, *size) for size in SIZES], batch()[1])


@pytest.mark.parametrize('name, fast', [(FASTER, False), (FASTER, True), (RETINA, False)])
def test_drops_into_anchor_heads_by_config(name, fast):
    cfg = swap_in_augfpn(tiny(name), ['fast'] * fast)
    head, train_cfg = (
        (cfg.model.rpn_head, cfg.model.train_cfg.rpn) if name == FASTER else (cfg.model.bbox_head, cfg.model.train_cfg)
    )
    train_cfg.assigner = dict(type='YOLOv5CrossGridAssigner', prior_generator=head.anchor_generator)
    images, samples = batch((5, 0))
    samples[0].set_metainfo(dict(pad_shape=(64, 96)))
    losses = build(cfg).loss(images, samples)
    assert total(losses).isfinite() and total({'loss': losses.get('loss_rpn_bbox', losses['loss_bbox'])}) > 0
