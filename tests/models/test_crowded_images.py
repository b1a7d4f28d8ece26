"""No assigner builds a matrix of all objects, or all crowd regions, by all priors."""

import pytest
import torch
from helpers import close, objects, random_boxes
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData
from torch.utils._python_dispatch import TorchDispatchMode

from mmdet_augfpn.models.dense_heads import YOLOv5CrossGridHead
from mmdet_augfpn.models.dense_heads.cross_grid_head import DEFAULT_ANCHORS

SIZES, COUNT = [(48, 64), (24, 32), (12, 16)], 300
BY_IOU = dict(type='FastMaxIoUAssigner', pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3, ignore_iof_thr=0.5)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        self.size = max(self.size, result.numel() if torch.is_tensor(result) else 0)
        return result


def crowded():
    return objects(random_boxes(COUNT, 384, 512)), objects(random_boxes(COUNT, 384, 512))


def with_a_small_budget(monkeypatch, action):
    """The result, which must be the same as with the usual budget, and the size of the largest tensor."""
    expected = action()
    monkeypatch.setattr('mmdet_augfpn.ops.chunks.MAX_PAIRS', 50_000)
    with LargestTensor() as largest:
        close(action(), expected, 0)
    return largest.size


@pytest.mark.parametrize('cfg', [BY_IOU, dict(type='YOLOv5CrossGridAssigner', prior_generator=DEFAULT_ANCHORS)])
def test_assigners(cfg, monkeypatch):
    priors, truth = torch.cat(TASK_UTILS.build(DEFAULT_ANCHORS).grid_priors(SIZES, device='cpu')), crowded()
    assigner = TASK_UTILS.build(cfg)
    size = with_a_small_budget(monkeypatch, lambda: assigner.assign(InstanceData(priors=priors), *truth).gt_inds)
    assert size < COUNT * len(priors) / 20


def test_the_cross_grid_head(monkeypatch):
    head, maps, (truth, crowds) = YOLOv5CrossGridHead(1, 4), [torch.randn(1, 18, *s) for s in SIZES], crowded()
    assert (
        with_a_small_budget(monkeypatch, lambda: head.loss_by_feat(maps, [truth], [], [crowds])) < COUNT * 48 * 64 / 10
    )
