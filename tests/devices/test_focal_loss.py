"""The focal loss that we supply to mmcv-lite, against the CUDA kernel of compiled mmcv."""

import mmcv.ops
import pytest
import torch
from devices.families import needs_cuda
from helpers import COMPILED_MMCV, close

from mmdet_augfpn.compat import mmcv_ops

pytestmark = [needs_cuda, pytest.mark.skipif(not COMPILED_MMCV, reason='compares with compiled mmcv')]


@pytest.mark.parametrize('weighted', [False, True])
@pytest.mark.parametrize('dtype, tolerance', [(torch.float32, 1e-4), (torch.float16, 1e-2)])
def test_values_and_gradients(dtype, tolerance, weighted, monkeypatch):
    classes = 80
    logits = (2 * torch.randn(5000, classes) - 2).clamp(max=4).to('cuda', dtype).requires_grad_()
    # mmcv's class weights have no entry for the background.
    labels = torch.randint(classes if weighted else classes + 1, (len(logits),), device='cuda')
    weight = torch.rand(classes).to(logits) if weighted else None

    def loss_and_gradient():
        loss = mmcv.ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, weight, 'none')
        return loss, torch.autograd.grad(loss.sum(), logits)

    compiled = loss_and_gradient()
    monkeypatch.setattr('mmcv.ops.focal_loss.ext_module', mmcv_ops)
    close(loss_and_gradient(), compiled, tolerance)
