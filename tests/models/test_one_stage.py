"""The batched one-stage heads and detectors, against the stock ones and plain loops."""

from copy import deepcopy

import pytest
import torch
from devices.families import losses_and_gradients, tiny_family
from helpers import RETINA, batch, build, close, tiny, total
from mmdet.models.utils import unpack_gt_instances
from mmdet.registry import MODELS
from mmengine import ConfigDict
from torchvision.ops import sigmoid_focal_loss

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.accelerate import accelerate
from mmdet_augfpn.config.swap_report import Report
from mmdet_augfpn.ops import best_scores, focal_loss

SIZES = [(12, 16), (6, 8), (3, 4), (2, 2), (1, 1)]
RETINANET = tiny(RETINA)


def heads(options):
    """The stock head and ours."""
    model = load_config(RETINANET, {f'model.{key}': value for key, value in options.items()}).model
    head = dict(model.bbox_head, train_cfg=model.train_cfg, test_cfg=model.test_cfg, stacked_convs=0)
    stock = MODELS.build(deepcopy(head))
    if model.train_cfg.assigner.type == 'MaxIoUAssigner':
        model.train_cfg.assigner.type = 'FastMaxIoUAssigner'
    return stock, MODELS.build(dict(head, type='FastRetinaHead'))


def outputs_for(head, images=3):
    logits = [2 * torch.randn(images, 9 * head.cls_out_channels, *size) - 3 for size in SIZES]
    deltas = [0.3 * torch.randn(images, 9 * 4, *size) for size in SIZES]
    return [level.requires_grad_() for level in logits], [level.requires_grad_() for level in deltas]


def uneven_batch(counts=(5, 0, 2), crowds=0):
    """The last image is smaller than the others, and each was resized in its own way."""
    images, samples = batch(counts, crowds)
    samples[-1].set_metainfo(dict(img_shape=(60, 90), pad_shape=(64, 96)))
    samples[-1].gt_instances.bboxes *= 0.6
    for number, sample in enumerate(samples):
        sample.set_metainfo(dict(scale_factor=(0.5 + number, 2.0)))
    return images, samples


def summed(losses):
    return {name: total({name: loss}) for name, loss in losses.items()}


def fields(results):
    return [dict(found.items()) for found in results]


@pytest.mark.parametrize('most, threshold', [(7, 0.0), (7, 0.6), (200, 0.3), (-1, 0.5), (7, 1.0)])
@pytest.mark.parametrize('first_level', [None, 3])
def test_best_scores_are_those_of_a_full_sort(most, threshold, first_level):
    logits, factors = torch.randn(2, 30, 4), torch.rand(2, 30)
    levels = first_level and torch.stack([torch.arange(30) < first_level, torch.arange(30) >= first_level])
    found = best_scores(logits, threshold, most, factors=factors, levels=levels)
    for image, (scores, priors, labels) in enumerate(zip(*found)):
        all_scores, expected = logits[image].sigmoid() * factors[image, :, None], set()
        for level in (range(3), range(3, 30)) if first_level else [range(30)]:
            pairs = [(n, c) for n in level for c in range(4) if all_scores[n, c] > threshold]
            expected |= set(sorted(pairs, key=lambda pair: -all_scores[pair])[: most if most > 0 else None])
        valid = scores > threshold
        assert sorted(zip(priors[valid].tolist(), labels[valid].tolist())) == sorted(expected)
        close(scores[valid], all_scores[priors[valid], labels[valid]])


@pytest.mark.parametrize(
    'options, call',
    [
        ({}, {}),
        ({'test_cfg.min_bbox_size': 15, 'test_cfg.max_per_img': 1000}, dict(rescale=True)),
        ({'test_cfg.nms.class_agnostic': True, 'test_cfg.score_thr': 0.6, 'bbox_head.num_classes': 2}, {}),
        ({'bbox_head.bbox_coder.clip_border': False, 'bbox_head.num_classes': 1}, {}),
        ({'test_cfg.score_thr': 1.0}, {}),
        ({'test_cfg.score_thr': 0.7}, dict(with_nms=False, rescale=True)),
        ({'test_cfg.nms.max_num': 5}, {}),
        ({'bbox_head.loss_cls': dict(_delete_=True, type='CrossEntropyLoss')}, {}),
        ({'bbox_head.bbox_coder.type': 'LegacyDeltaXYWHBBoxCoder'}, {}),
        ({}, dict(cfg=ConfigDict(nms_pre=9, nms=dict(type='nms', iou_threshold=0.9), max_per_img=30))),
    ],
)
def test_retina_detections_equal_the_stock_heads(options, call):
    stock, ours = heads(options)
    outputs, metas = outputs_for(stock), [sample.metainfo for sample in uneven_batch()[1]]
    expected, actual = (head.predict_by_feat(*outputs, batch_img_metas=metas, **call) for head in (stock, ours))
    close(fields(actual), fields(expected), 1e-3)
    assert all(map(len, expected)) == (stock.test_cfg.score_thr < 1)


@pytest.mark.parametrize('alpha, gamma, classes', [(0.25, 2.0, 5), (1.0, 1.5, 1), (0.6, 0.0, 2)])
def test_the_focal_loss_is_torchvisions(alpha, gamma, classes):
    logits = torch.cat([4 * torch.randn(50, classes), torch.tensor([[-6e4], [6e4]]).expand(-1, classes).repeat(2, 1)])
    labels = torch.cat([torch.randint(classes + 1, (50,)), torch.tensor([0, 0, classes, classes])])
    weights, one_hot = torch.rand(54), torch.eye(classes + 1)[labels, :classes]
    weights[50:] *= 1e-4
    exact = logits.double().requires_grad_()
    expected = (weights[:, None] * sigmoid_focal_loss(exact, one_hot.double(), alpha, gamma)).sum()
    actual = focal_loss(logits.requires_grad_(), labels, weights, alpha, gamma)
    close(actual, expected.float(), 1e-5)
    close(torch.autograd.grad(3 * actual, logits)[0], torch.autograd.grad(3 * expected, exact)[0].float(), 1e-5)


BY_CROSS_GRID = dict(
    _delete_=True, type='YOLOv5CrossGridAssigner', prior_generator=RETINANET.model.bbox_head.anchor_generator
)


@pytest.mark.parametrize(
    'options, is_batched',
    [
        ({}, True),
        ({'train_cfg.allowed_border': 20, 'train_cfg.pos_weight': 0.5, 'train_cfg.assigner.ignore_iof_thr': 0.3}, True),
        ({'bbox_head.loss_cls': dict(alpha=0.4, gamma=1.5, loss_weight=2), 'bbox_head.loss_bbox.loss_weight': 3}, True),
        ({'bbox_head.reg_decoded_bbox': True, 'bbox_head.loss_bbox.type': 'GIoULoss'}, True),
        ({'train_cfg.assigner': BY_CROSS_GRID}, True),
        ({'bbox_head.loss_cls': dict(_delete_=True, type='GHMC', use_sigmoid=True)}, False),
        ({'bbox_head.loss_bbox.type': 'GHMR'}, False),
        ({'bbox_head.bbox_coder.type': 'LegacyDeltaXYWHBBoxCoder'}, False),
        (
            {'train_cfg.sampler': dict(type='RandomSampler', num=9999, pos_fraction=0.5, add_gt_as_proposals=False)},
            False,
        ),
    ],
)
def test_retina_losses_and_gradients_equal_the_stock_heads(options, is_batched):
    stock, ours = heads(options)
    logits, deltas = outputs_for(stock)
    for counts in (5, 0, 2), (0, 0, 0):
        objects, crowds, metas = unpack_gt_instances(uneven_batch(counts, crowds=1)[1])
        expected, actual = (head.loss_by_feat(logits, deltas, objects, metas, crowds) for head in (stock, ours))
        assert torch.is_tensor(actual['loss_cls']) == is_batched  # the stock head gives a list
        close(summed(actual), summed(expected))
        close(*(torch.autograd.grad(total(losses), logits + deltas) for losses in (actual, expected)), 1e-5)


def test_the_cross_grid_assigner_must_have_the_heads_anchors():
    _, head = heads({'train_cfg.assigner': BY_CROSS_GRID, 'bbox_head.anchor_generator.octave_base_scale': 3})
    objects, _, metas = unpack_gt_instances(uneven_batch()[1])
    with pytest.raises(ValueError, match='Give both one config'):
        head.loss_by_feat(*outputs_for(head), objects, metas)


@pytest.mark.parametrize('norm, passes', [(None, 1), (dict(type='BN'), 2)])
def test_supervised_retinanet_equals_one_of_stock_parts(norm, passes):
    cfg = tiny_family('retinanet')
    cfg.model.bbox_head.update(stacked_convs=1, norm_cfg=norm)
    cfg.model.aux_train_cfg.sampler.num = 128  # all RoIs
    stock_parts = {
        'model.bbox_head.type': 'RetinaHead',
        'model.train_cfg.assigner.type': 'MaxIoUAssigner',
        'model.aux_train_cfg.assigner': dict(type='MaxIoUAssigner'),
    }
    ours, stock, data = build(cfg), build(load_config(cfg, stock_parts)), uneven_batch()
    torch.nn.init.normal_(ours.bbox_head.retina_cls.weight, std=0.1)  # or the scores are too close to be ranked
    stock.load_state_dict(ours.state_dict())
    close(losses_and_gradients(ours, *data), losses_and_gradients(stock, *data), 1e-3)
    calls = []
    ours.bbox_head.register_forward_hook(lambda *_: calls.append(1))
    ours.loss(*data)
    assert len(calls) == passes


@pytest.fixture(scope='module', params=['retinanet', 'cross_grid_yolo'])
def detector(request):
    """With scores that are far apart, and a threshold that leaves some."""
    cfg = tiny_family(request.param)
    cfg.model.test_cfg.score_thr = 0.02
    torch.manual_seed(0)
    model = build(cfg).eval()
    for name, weight in model.bbox_head.named_parameters():
        if name.startswith(('cls_convs', 'retina_cls', 'convs_pred')) and weight.ndim == 4:
            torch.nn.init.kaiming_normal_(weight)
    return model


@torch.no_grad()
@pytest.mark.filterwarnings('ignore')
def test_a_trace_detects_as_predict_does_at_any_size_and_where_there_is_nothing(detector):
    traced = torch.jit.trace_module(
        Traceable(detector), dict(forward=(torch.zeros(1, 3, 32, 32), torch.tensor([[32, 32]]))), check_trace=False
    )
    images, samples = uneven_batch((1,))
    (expected,) = (sample.pred_instances for sample in detector.predict(images, samples, rescale=False))
    boxes, scores, labels, valid = traced(images, torch.tensor([[60, 90]]))
    close(dict(bboxes=boxes[valid], scores=scores[valid], labels=labels[valid]), dict(expected.items()), 1e-3)
    assert len(expected) > 5
    assert not traced(images * torch.nan, torch.tensor([[60, 90]]))[3].any()


class Traceable(torch.nn.Module):
    def __init__(self, detector):
        super().__init__()
        self.detector = detector

    def forward(self, images, image_sizes):
        return self.detector.detect_padded(images, image_sizes)[:4]


@torch.no_grad()
def test_a_hook_on_the_head_sees_contiguous_maps_and_changes_nothing(detector):
    seen, (images, samples) = [], uneven_batch((1, 1))
    expected = [sample.pred_instances for sample in detector.predict(images, deepcopy(samples))]
    with detector.bbox_head.register_forward_pre_hook(lambda head, inputs: seen.extend(inputs[0])):
        actual = [sample.pred_instances for sample in detector.predict(images, samples)]
    close(fields(actual), fields(expected), 1e-3)
    assert seen and all(level.is_contiguous() for level in seen)


@pytest.mark.parametrize(
    'name, options, types',
    [
        (RETINA, {}, ('FastRetinaNet', 'FastRetinaHead')),
        (RETINA, {'model.bbox_head.bbox_coder.type': 'LegacyDeltaXYWHBBoxCoder'}, ('RetinaNet', 'RetinaHead')),
        ('yolo_crossgrid_mobilenetv2', {'model.type': 'YOLOV3'}, ('FastYOLOV3', 'YOLOv5CrossGridHead')),
        ('mmdet::yolo/yolov3_mobilenetv2_8xb24-ms-416-300e_coco.py', {}, ('YOLOV3', 'YOLOV3Head')),
    ],
)
def test_a_detector_is_accelerated_where_its_head_is_batched(name, options, types):
    model = load_config(name, options).model
    accelerate(model, Report())
    assert (model.type, model.bbox_head.type) == types


def test_an_accelerated_retinanet_still_takes_consistent_supervision():
    assert swap_in_augfpn(swap_in_augfpn(RETINANET, ['fast']), ['cs']).model.type == 'ConsistentSupervisionDetector'


@pytest.mark.parametrize(
    'options, cause',
    [
        ({'test_cfg.nms.type': 'soft_nms'}, 'test_cfg.nms'),
        ({'bbox_head.type': 'RetinaHead'}, 'bbox_head'),
        ({'bbox_head.anchor_generator.use_box_type': True}, 'bbox_head.anchor_generator'),
    ],
)
def test_what_cannot_detect_padded_says_why(options, cause):
    cfg = load_config(swap_in_augfpn(RETINANET, ['fast']), {f'model.{key}': value for key, value in options.items()})
    with pytest.raises(ValueError, match=f'With this {cause},'):
        MODELS.build(cfg.model).eval().detect_padded(torch.zeros(1, 3, 32, 32), torch.tensor([[32, 32]]))
