from copy import deepcopy

import pytest
import torch
from helpers import CASCADE, FASTER, MASK, RETINA, batch, build, close, idle_parameters, objects, tiny, total
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from torchvision.ops import roi_align

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.models.padded import PaddedBatch

MASK_SCORING = 'mmdet::ms_rcnn/ms-rcnn_r50_fpn_1x_coco.py'
HTC = 'mmdet::htc/htc-without-semantic_r50_fpn_1x_coco.py'


def swapped(name):
    cfg = swap_in_augfpn(tiny(name))
    if name == RETINA:
        cfg.model.update(
            aux_bbox_head=dict(fc_out_channels=32), aux_train_cfg=dict(sampler=dict(num=16), proposals=dict(nms_pre=50))
        )
    return cfg


def record(owner, method):
    """The list that the results of `owner.method` will be appended to."""
    results, original = [], getattr(owner, method)
    setattr(owner, method, lambda *args, **kwargs: results.append(original(*args, **kwargs)) or results[-1])
    return results


def first(part):
    return part[0] if isinstance(part, list) else part


@pytest.mark.parametrize(
    'name, weight, options',
    [
        (FASTER, 0.3, {'roi_head.aux_loss_weight': 0.3}),
        (MASK, 0.25, {'roi_head.mask_head.class_agnostic': True}),
        (MASK_SCORING, 0.25, {}),
        (CASCADE, 0.25, {'roi_head.stage_loss_weights': [0.5, 1, 1]}),
        (RETINA, 0.25, {}),
        (RETINA, 0.3, {'aux_loss_weight': 0.3}),
    ],
)
def test_auxiliary_loss_equals_a_loop_over_the_levels(name, weight, options):
    # With stock samplers, whose results can be recorded. test_two_stage.py compares the padded path with that.
    cfg = swapped(name) if name == RETINA else swap_in_augfpn(tiny(name), ['rfa', 'srs', 'cs'])
    if name == RETINA:
        cfg.model.aux_train_cfg.sampler.type = 'RandomSampler'
    cfg = load_config(cfg, {f'model.{key}': value for key, value in options.items()})
    model, (images, samples) = build(cfg), batch((4, 0))
    owner = model if name == RETINA else model.roi_head
    sampled = record(model.aux_sampler if name == RETINA else first(owner.bbox_sampler), 'sample')
    losses = model.loss(images, samples)

    strides, ratio, train_cfg = (
        ([8, 16, 32], 2, owner.aux_train_cfg) if name == RETINA else ([4, 8, 16, 32], 0, first(owner.train_cfg))
    )
    rois, expected = (bbox2roi([s.priors for s in sampled]), dict.fromkeys(['loss_aux_cls', 'loss_aux_bbox'], 0))
    for conv, c, stride in zip(model.neck.lateral_convs, model.backbone(images)[-len(strides) :], strides):
        outputs = owner.aux_bbox_head(roi_align(conv(c), rois, 7, 1 / stride, ratio, True))
        level = owner.aux_bbox_head.loss_and_target(*outputs, rois, sampled, train_cfg)['loss_bbox']
        expected['loss_aux_cls'] += weight * level['loss_cls']
        expected['loss_aux_bbox'] += weight * level['loss_bbox']
        if name in (MASK, MASK_SCORING, CASCADE):
            masks = owner.aux_mask_head(
                roi_align(conv(c), bbox2roi([s.pos_priors for s in sampled]), 14, 1 / stride, 0, True)
            )
            level = owner.aux_mask_head.loss_and_target(masks, sampled, [s.gt_instances for s in samples], train_cfg)
            expected['loss_aux_mask'] = expected.get('loss_aux_mask', 0) + weight * level['loss_mask']['loss_mask']
    actual = {key: loss for key, loss in losses.items() if 'aux' in key}
    close(actual, expected)
    weights = list(model.neck.lateral_convs.parameters())
    close(torch.autograd.grad(total(actual), weights), torch.autograd.grad(total(expected), weights))


@pytest.mark.parametrize('name', [FASTER, MASK, CASCADE, RETINA])
def test_a_rank_without_objects_or_rois_has_every_loss_and_gradient(name):
    model = build(swapped(name))
    usual = model.loss(*batch()).keys()
    for without_rois in (False, True):
        if without_rois:
            (model.aux_train_cfg.proposals if name == RETINA else model.train_cfg.rpn_proposal).min_bbox_size = 1e4
        model.zero_grad()
        losses = model.loss(*batch((0, 0)))
        total(losses).backward()
        assert losses.keys() == usual and total(losses).isfinite()
        assert not idle_parameters(model)


@pytest.mark.parametrize('name', [MASK, RETINA])
def test_eval_mode_leaves_the_auxiliary_terms_out(name):
    losses = build(swapped(name)).eval().loss(*batch())
    assert 'loss_cls' in losses and not [key for key in losses if 'aux' in key]


@pytest.mark.parametrize('part', ['rfa', 'srs', 'cs'])
def test_each_part_works_alone(part):
    model = build(swap_in_augfpn(tiny(FASTER), [part]))
    total(model.loss(*batch())).backward()
    assert not idle_parameters(model)
    marks = dict(rfa='neck.context', srs='extractor.fusion', cs='aux_bbox_head')
    assert [p for p, mark in marks.items() if any(mark in name for name in model.state_dict())] == [part]


@pytest.mark.parametrize('name', [MASK, RETINA])
def test_every_parameter_learns_under_autocast(name):
    model = build(swapped(name))
    with torch.autocast('cpu', torch.bfloat16):
        losses = model.loss(*batch())
    total(losses).backward()
    assert not idle_parameters(model)


def test_the_auxiliary_mask_head_can_be_switched_off():
    cfg = swap_in_augfpn(tiny(MASK))
    cfg.model.roi_head.aux_mask = False
    assert [key for key in build(cfg).loss(*batch()) if 'aux' in key] == ['loss_aux_cls', 'loss_aux_bbox']


def test_a_plain_fpn_neck_is_named_as_the_cause():
    cfg = swap_in_augfpn(tiny(FASTER))
    cfg.model.neck = tiny(FASTER).model.neck
    with pytest.raises(ValueError, match='must be an AugFPN'):
        build(cfg).loss(*batch())


@pytest.mark.parametrize('split_thr', [10, 100_000])  # mmcv takes another path from split_thr boxes on
def test_bfloat16_keeps_coordinates_in_float32(split_thr):
    cfg = swap_in_augfpn(tiny(FASTER))
    cfg.model.test_cfg.rcnn.update(score_thr=0.0, nms=dict(type='nms', iou_threshold=0.5, split_thr=split_thr))
    cfg.model.test_cfg.rpn.update(nms_pre=12_000, max_per_img=200)
    model, (images, samples) = build(cfg), batch((3,), height=64, width=1333)
    with torch.autocast('cpu', torch.bfloat16):
        assert total(model.loss(images, deepcopy(samples))).isfinite()
        boxes = model.eval().predict(images, samples)[0].pred_instances.bboxes
    assert boxes.dtype == torch.float32 and boxes.max() <= 1333
    assert not torch.equal(boxes, boxes.bfloat16().float())


def test_one_stage_rois_are_the_eval_mode_detections():
    cfg = swap_in_augfpn(tiny('mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py'))
    cfg.model.bbox_head.norm_on_bbox = True
    cfg.model.test_cfg.min_bbox_size = 17
    model, (images, samples) = build(cfg), batch()
    model.bbox_head.conv_reg.bias.data.fill_(1)
    _, boxes, valid = model.loss_and_proposals(model.extract_feat(images), PaddedBatch.of(samples, images.device))
    rois = [image_boxes[is_valid] for image_boxes, is_valid in zip(boxes, valid)]
    assert model.bbox_head.training
    model.bbox_head.test_cfg = ConfigDict(
        nms_pre=2000, score_thr=0.01, nms=dict(type='nms', iou_threshold=0.7), max_per_img=1000, min_bbox_size=17
    )
    assert len(rois[0]) > 10
    close(rois, [sample.pred_instances.bboxes for sample in model.eval().predict(images, samples)])


def test_one_stage_rois_are_positive_from_half_an_iou_and_a_quarter_of_512_at_most():
    model, [image] = build(swap_in_augfpn(tiny(RETINA))), batch((0,))[1]
    image.gt_instances = objects([[0, 0, 100, 10]])
    exactly_half, just_under = torch.tensor([[0.0, 0, 50, 10]]), torch.tensor([[0.0, 0, 49, 10]])
    for positives, expected in [(0, 1), (5, 6), (300, 128)]:  # the object itself is an RoI too
        boxes = torch.cat([exactly_half.repeat(positives, 1), just_under.repeat(600, 1)])[None]
        samples = model._task(boxes, boxes[:, :, 2] > 0, PaddedBatch.of([image], boxes.device)).samples
        assert (samples.positive.sum(), samples.valid.sum()) == (expected, 512)


def test_the_tutorial_changes_only_the_neck_and_every_fpn_weight_loads():
    cfg = tiny(CASCADE)
    weights = build(cfg).state_dict()
    cfg.model.neck.type = 'AugFPN'
    model = build(cfg)
    model.load_state_dict(weights)
    assert all(torch.equal(model.state_dict()[name], tensor) for name, tensor in weights.items())
    total(model.loss(*batch())).backward()
    assert not idle_parameters(model) and model.neck.context[0].weight.grad.any()


def test_hybrid_task_cascade_supervises_its_boxes_only():
    cfg = load_config(swapped(HTC), {'model.roi_head.aux_mask': False})
    assert [key for key in build(cfg).loss(*batch()) if 'aux' in key] == ['loss_aux_cls', 'loss_aux_bbox']
    with pytest.raises(ValueError, match='aux_mask'):
        build(load_config(cfg, {'model.roi_head.aux_mask': True}))


@pytest.mark.parametrize('name', [CASCADE, RETINA])
@pytest.mark.parametrize('kind', [None, 'Shared4Conv1FCBBoxHead'])
def test_aux_bbox_head_overrides_the_default_and_a_type_keeps_only_channels_and_classes(name, kind):
    cfg = swapped(name)
    cfg.model.get('roi_head', cfg.model).aux_bbox_head = dict(fc_out_channels=7) | (dict(type=kind) if kind else {})
    model = build(cfg)
    head = getattr(model, 'roi_head', model).aux_bbox_head
    assert (type(head).__name__, head.fc_out_channels) == (kind or 'FastShared2FCBBoxHead', 7)
    assert (head.in_channels, head.num_classes, head.reg_class_agnostic) == (32, 3, name == CASCADE and not kind)


def test_the_stock_code_gets_an_roi_where_there_is_no_proposal():
    model = build(swap_in_augfpn(tiny(FASTER), ['cs']))
    model.train_cfg.rpn_proposal.min_bbox_size = 1e4
    total(model.loss(*batch((0, 0)))).backward()
    assert not idle_parameters(model)
