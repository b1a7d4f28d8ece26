import math

import pytest
import torch
from helpers import batch, close, objects, random_boxes, total, under, vectors
from mmengine import ConfigDict

from mmdet_augfpn.models.dense_heads import YOLOv5CrossGridHead
from mmdet_augfpn.models.dense_heads.cross_grid_head import DEFAULT_ANCHORS
from mmdet_augfpn.models.dense_heads.cross_grid_losses import objectness_balance

SIZES = [(12, 16), (6, 8), (3, 4)]
TEST_CFG = ConfigDict(score_thr=0.1, nms_pre=100, nms=dict(type='nms', iou_threshold=0.5), max_per_img=10)


def as_maps(logits):
    """(B, A, H, W, attributes) to a convolution's (B, A * attributes, H, W)."""
    return [level.permute(0, 1, 4, 2, 3).flatten(1, 2) for level in logits]


def random_logits(classes=3, images=2):
    return [torch.randn(images, 3, *size, 5 + classes, requires_grad=True) for size in SIZES]


def test_losses_and_gradients_match_yolov5():
    given = vectors('cross_grid_loss')
    logits = [level.requires_grad_() for level in under(given, 'logits/').values()]
    truth = [objects(given[f'boxes/{i}'], given[f'labels/{i}'].long()) for i in range(3)]
    losses = YOLOv5CrossGridHead(3, 4, scale_gains=False).loss_by_feat(as_maps(logits), truth, [])
    close(losses, {name: given[name].float() for name in losses}, 1e-5)
    close(torch.autograd.grad(total(losses), logits), tuple(under(given, 'grad/').values()), 1e-6)


def test_gains_scale_with_classes_size_and_levels():
    two = dict(DEFAULT_ANCHORS, base_sizes=DEFAULT_ANCHORS['base_sizes'][:2], strides=[8, 16])
    given = as_maps(random_logits()[:2]), [objects(random_boxes(4))] * 2, []
    scaled, plain = (YOLOv5CrossGridHead(3, 4, two, scale_gains=s).loss_by_feat(*given) for s in (True, False))
    factors = dict(loss_bbox=1.5, loss_obj=1.5 * (128 / 640) ** 2, loss_cls=1.5 * 3 / 80)
    close({name: (scaled[name] / plain[name]).item() for name in factors}, factors)


def test_the_order_of_levels_and_objects_does_not_matter():
    coarsest_first = dict(DEFAULT_ANCHORS, base_sizes=DEFAULT_ANCHORS['base_sizes'][::-1], strides=[32, 16, 8])
    maps, truth = as_maps(random_logits(images=1)), objects(random_boxes(60), torch.randint(3, (60,)))
    expected = YOLOv5CrossGridHead(3, 4).loss_by_feat(maps, [truth], [])
    close(
        YOLOv5CrossGridHead(3, 4, coarsest_first).loss_by_feat(maps[::-1], [truth[torch.randperm(60)]], []),
        expected,
        1e-5,
    )


@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
@pytest.mark.parametrize('value', [-6e4, 6e4])
def test_collapsed_predictions_and_boxes_stay_finite(dtype, value):
    logits = [torch.full_like(level, value, dtype=dtype).requires_grad_() for level in random_logits(images=1)]
    losses = YOLOv5CrossGridHead(3, 4).loss_by_feat(as_maps(logits), [objects([[9, 9, 9, 9], [20, 20, 60, 50]])], [])
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(total(losses), logits))


@pytest.mark.parametrize('classes, count', [(3, 0), (1, 4)])
def test_no_objects_or_one_class_have_no_class_loss(classes, count):
    losses = YOLOv5CrossGridHead(classes, 4).loss_by_feat(
        as_maps(random_logits(classes)), [objects(random_boxes(count))] * 2, []
    )
    assert losses['loss_cls'] == 0 and losses['loss_obj'] > 0 and (losses['loss_bbox'] > 0) == (count > 0)


def test_crowd_regions_give_objectness_no_gradient_except_at_objects():
    logits, truth = random_logits(), [objects([]), objects([[20, 20, 44, 46]])]
    losses = YOLOv5CrossGridHead(3, 4).loss_by_feat(as_maps(logits), truth, [], [None, objects([[0, 0, 64, 96]])])
    grad = torch.autograd.grad(losses['loss_obj'], logits[0])[0][..., 4]
    assert grad[0].all() and grad[1, :, :, 8:].all()
    assert 0 < grad[1, :, :, :8].count_nonzero() <= 9


@pytest.mark.parametrize('classes', [1, 3])
def test_a_prediction_follows_the_equations(classes):
    logits = [torch.full_like(level, -20.0) for level in random_logits(classes, images=1)]
    logits[1][0, 1, 2, 3] = torch.tensor([1.0, -1, 0.2, -0.3, 2, *[-3] * (classes - 1), 1])
    meta = dict(img_shape=(96, 128), scale_factor=(2.0, 2.0))
    [found] = YOLOv5CrossGridHead(classes, 4, test_cfg=TEST_CFG).predict_by_feat(as_maps(logits), [meta], rescale=True)
    sx, sy, sw, sh, objectness, *_, best = logits[1][0, 1, 2, 3].sigmoid().tolist()
    x, y, w, h = (2 * sx - 0.5 + 3) * 16, (2 * sy - 0.5 + 2) * 16, (2 * sw) ** 2 * 62, (2 * sh) ** 2 * 45
    close(found.bboxes, torch.tensor([[x - w / 2, y - h / 2, x + w / 2, y + h / 2]]) / 2)
    close(found.scores, torch.tensor([objectness * (best if classes > 1 else 1)]))
    assert found.labels.tolist() == [classes - 1]


def test_biases_and_autocast():
    head, x = (
        YOLOv5CrossGridHead(3, 4, test_cfg=ConfigDict(TEST_CFG, score_thr=0)),
        [torch.randn(2, 4, *s) for s in SIZES],
    )
    head.init_weights()
    close(head.convs_pred[1].bias[4:6].tolist(), [math.log(8 / 40**2), math.log(0.6 / 2.00001)])
    samples = batch()[1]
    with torch.autocast('cpu', torch.bfloat16):
        losses, found = head.loss(x, samples), head.predict(x, samples)
    close(losses, head.loss(x, samples), 0.02)
    assert found[0].bboxes.dtype == torch.float32 and len(found[0]) == 10


def test_objectness_weighs_most_on_the_finest_level_in_any_order():
    assert objectness_balance([32, 16, 8]) == [0.4, 1, 4]
    assert objectness_balance([4, 8, 16, 32, 64]) == [4, 1, 0.25, 0.06, 0.02]
