import sys

import mmcv.ops
import pytest
import torch
import torch.nn.functional as F
import torchvision
from helpers import COMPILED_MMCV, close, python, random_boxes
from mmcv.utils import collect_env
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

from mmdet_augfpn.compat import mmcv_ops

needs_compiled = pytest.mark.skipif(not COMPILED_MMCV, reason='compares with compiled mmcv')


def with_ours(monkeypatch, module, action):
    """`action`'s result with this stack's ops, and with ours."""
    theirs = action()
    monkeypatch.setattr(sys.modules[f'mmcv.ops.{module}'], 'ext_module', mmcv_ops)
    return action(), theirs


@needs_compiled
@pytest.mark.parametrize('offset', [0, 1])
def test_nms_equals_compiled(monkeypatch, offset):
    boxes, scores = random_boxes(500), torch.rand(500)
    close(*with_ours(monkeypatch, 'nms', lambda: mmcv.ops.nms(boxes, scores, 0.4, offset)), 0)


@needs_compiled
@pytest.mark.parametrize('ratio, aligned', [(0, True), (2, False)])
def test_roi_align_equals_compiled(monkeypatch, ratio, aligned):
    maps, rois = torch.randn(1, 3, 24, 32, requires_grad=True), F.pad(random_boxes(30), (1, 0))

    def action():
        pooled = mmcv.ops.roi_align(maps, rois, (5, 4), 0.25, ratio, 'avg', aligned)
        return pooled, torch.autograd.grad(pooled.square().sum(), maps)

    close(*with_ours(monkeypatch, 'roi_align', action))


def test_focal_loss(monkeypatch):
    """Compiled mmcv has this op for CUDA only; on the CPU, MMDetection's Python version is the reference."""
    device = 'cuda' if COMPILED_MMCV and torch.cuda.is_available() else 'cpu'
    logits, labels = (8 * torch.randn(50, 4, device=device)).requires_grad_(), torch.randint(5, (50,), device=device)
    if device == 'cuda':
        theirs = mmcv.ops.sigmoid_focal_loss(logits, labels, 1.5, 0.3, None, 'none')
    else:
        theirs = py_sigmoid_focal_loss(logits, F.one_hot(labels, 5)[:, :4], gamma=1.5, alpha=0.3, reduction='none')
    expected = theirs, torch.autograd.grad(theirs.square().sum(), logits)
    monkeypatch.setattr('mmcv.ops.focal_loss.ext_module', mmcv_ops)
    ours = mmcv.ops.sigmoid_focal_loss(logits, labels, 1.5, 0.3, None, 'none')
    close((ours, torch.autograd.grad(ours.square().sum(), logits)), expected)


@pytest.mark.skipif(COMPILED_MMCV, reason='about mmcv-lite')
def test_other_ops_fail_by_name():
    with pytest.raises(NotImplementedError, match='softnms needs compiled mmcv.*conda'):
        mmcv.ops.soft_nms(random_boxes(3), torch.rand(3))


@needs_compiled
def test_compiled_ops_are_left_alone():
    assert type(mmcv.ops.focal_loss.ext_module.nms).__name__ == 'builtin_function_or_method'


def test_a_missing_package_gets_the_command():
    done = python('-c', 'import sys; sys.modules["mmdet"] = None; import mmdet_augfpn', check=False)
    assert done.stderr.strip().endswith('Run: pip install mmdet==3.3.0')


def test_mmcv_reports_its_environment():
    assert (collect_env()['MMCV Compiler'] != 'n/a') == COMPILED_MMCV


def test_roi_align_calls_the_op_and_not_torchvisions_python_version(monkeypatch):
    maps, rois = torch.randn(1, 3, 24, 32), F.pad(random_boxes(30), (1, 0))
    expected = torchvision.ops.roi_align(maps, rois, (5, 4), 0.25, 2, aligned=True)
    monkeypatch.setattr('mmdet_augfpn.compat.mmcv_ops.tv.roi_align', None)
    monkeypatch.setattr(sys.modules['mmcv.ops.roi_align'], 'ext_module', mmcv_ops)
    close(mmcv.ops.roi_align(maps, rois, (5, 4), 0.25, 2), expected, 0)
