import math

import pytest
import torch
from helpers import batch, close, objects, random_boxes, total, under, vectors
from mmengine import ConfigDict
from torchvision.ops import batched_nms, complete_box_iou_loss

from mmdet_augfpn.models.dense_heads import YOLOv5CrossGridHead
from mmdet_augfpn.models.dense_heads.cross_grid_head import DEFAULT_ANCHORS
from mmdet_augfpn.models.dense_heads.cross_grid_losses import complete_iou, objectness_balance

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


def test_complete_iou_is_torchvisions():
    found, wanted = random_boxes(200).requires_grad_(), random_boxes(200)
    actual, expected = complete_iou(found, wanted), 1 - complete_box_iou_loss(found, wanted)
    close(actual, expected, 1e-5)
    close(*(torch.autograd.grad(ciou.sum(), found) for ciou in (actual, expected)), 1e-5)


def test_the_padding_that_a_gpu_keeps_changes_nothing(monkeypatch):
    head, logits = YOLOv5CrossGridHead(3, 4), random_logits()
    truth = [objects(random_boxes(9), torch.randint(3, (9,))), objects([[9, 9, 9, 9], [20, 20, 44, 46]], [1, 2])]

    def losses_and_gradients():
        losses = head.loss_by_feat(as_maps(logits), truth, [], [objects([[0, 0, 64, 96]])] * 2)
        return losses, torch.autograd.grad(total(losses), logits)

    expected = losses_and_gradients()
    monkeypatch.setattr(torch.Tensor, 'is_cpu', False)
    close(losses_and_gradients(), expected, 1e-6)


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


def test_detections_are_those_of_a_loop_over_the_images():
    head, logits = YOLOv5CrossGridHead(3, 4, test_cfg=ConfigDict(TEST_CFG, max_per_img=90)), random_logits()
    shapes = [(96, 128), (50, 70)]
    results = head.predict_by_feat(as_maps(logits), [dict(img_shape=shape) for shape in shapes])
    anchors = head.prior_generator.grid_priors(SIZES, device='cpu')
    strides = torch.cat([torch.full((len(level),), stride) for level, stride in zip(anchors, (8, 16, 32))])
    for image, (found, (height, width)) in enumerate(zip(results, shapes)):
        rows = torch.cat([level[image].permute(1, 2, 0, 3).flatten(0, 2) for level in logits]).detach()
        boxes = head.bbox_coder.decode(torch.cat(anchors), torch.cat([rows[:, :2].sigmoid(), rows[:, 2:4]], 1), strides)
        scores, pairs = (rows[:, 4:5].sigmoid() * rows[:, 5:].sigmoid()).flatten().topk(100)
        boxes, labels = boxes[pairs // 3].clamp(min=0).minimum(torch.tensor([width, height] * 2)), pairs % 3
        kept = batched_nms(boxes, scores, labels, 0.5)[:90]
        close(dict(found.items()), dict(bboxes=boxes[kept], scores=scores[kept], labels=labels[kept]))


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


def test_a_lone_pair_has_the_whole_share_of_its_level():
    anchors = dict(DEFAULT_ANCHORS, base_sizes=[[(16, 16)]], strides=[8])
    head = YOLOv5CrossGridHead(1, 4, anchors, scale_gains=False, train_cfg=dict(assigner=dict(num_cells=1)))
    losses = head.loss_by_feat([torch.zeros(1, 6, 4, 4)], [objects([[8, 8, 16, 16]])], [])
    close(losses['loss_bbox'].item(), 0.05 * (1 - 8**2 / 16**2))
