"""`second_look` and `vote_iou`, against the stock head's parts and a plain loop."""

import pytest
import torch
from helpers import FASTER, batch, build, close, random_boxes, tiny
from mmdet.models.layers import multiclass_nms
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

from mmdet_augfpn import swap_in_augfpn


@pytest.fixture
def scene():
    model = build(swap_in_augfpn(tiny(FASTER))).eval().requires_grad_(False)
    model.roi_head.bbox_head.fc_cls.weight.mul_(30)
    model.roi_head.bbox_head.fc_reg.weight.mul_(100)
    images, samples = batch((1,))
    proposals = (random_boxes(5)[:, None] + 2 * torch.rand(5, 6, 4)).flatten(0, 1)  # five clusters
    return model.roi_head, model.extract_feat(images), proposals, samples


def look(head, x, boxes):
    """Logits (K, 4) and each class's box (K, 3, 4)."""
    outputs = head._bbox_forward(x, bbox2roi([boxes]))
    moved = head.bbox_head.bbox_coder.decode(boxes, outputs['bbox_pred'], max_shape=(96, 128))
    return outputs['cls_score'], moved.view(-1, 3, 4)


@pytest.mark.parametrize('second_look, vote_iou, hooked', [(True, None, False), (False, 0.6, False), (True, 0.6, True)])
def test_equals_the_plain_steps(scene, second_look, vote_iou, hooked):
    head, x, proposals, samples = scene
    logits, boxes = look(head, x, proposals)
    if second_look:
        again, boxes = look(head, x, boxes[range(len(boxes)), logits[:, :3].argmax(1)])
        logits = (logits + again) / 2
    scores = logits.softmax(1)
    kept, labels = multiclass_nms(boxes.flatten(1), scores, 0.05, head.test_cfg.nms, 20)
    expected = kept[:, :4].clone()
    for row, label in enumerate(labels.tolist() if vote_iou else []):
        votes = (box_iou(kept[None, row, :4], boxes[:, label])[0] > vote_iou) & (scores[:, label] > 0.05)
        if votes.any():
            expected[row] = scores[votes, label] @ boxes[votes, label] / scores[votes, label].sum()
    assert torch.equal(expected, kept[:, :4]) == (not vote_iou)

    head.test_cfg.update(second_look=second_look, vote_iou=vote_iou)
    calls = []
    if hooked:
        head.bbox_head.register_forward_hook(lambda *_: calls.append(1))
    (found,) = head.predict(x, [InstanceData(bboxes=proposals)], samples)
    close((found.bboxes, found.scores, found.labels), (expected, kept[:, 4], labels), 1e-3)
    assert len(calls) == 2 * hooked


def test_is_refused_where_it_would_be_passed_over(scene):
    head, x, proposals, samples = scene
    head.test_cfg.update(vote_iou=0.6, nms=dict(type='soft_nms', iou_threshold=0.5))
    with pytest.raises(ValueError, match='vote_iou does not work with this nms'):
        head.predict(x, [InstanceData(bboxes=proposals)], samples)
