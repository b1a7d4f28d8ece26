"""The Triton kernels, compiled, at the sizes of a real model."""

import pytest
import torch
from devices.families import losses_and_gradients, relative_errors, without_sampling
from helpers import batch, build, close, random_boxes
from torchvision.ops import roi_align

from mmdet_augfpn.ops import pyramid_roi_align
from mmdet_augfpn.ops.kernels import kernels_can_serve, triton_runs_on

pytestmark = pytest.mark.skipif(not triton_runs_on(torch.device('cuda')), reason='needs a GPU that Triton can use')

STRIDES, HEIGHT, WIDTH = (4, 8, 16, 32), 416, 672


@pytest.mark.parametrize('ratio, channels', [(2, 256), (0, 96)])
@pytest.mark.parametrize('dtype, tolerance', [(torch.float32, 1e-4), (torch.float16, 1e-3), (torch.bfloat16, 8e-3)])
def test_values_and_gradients_are_torchvisions(dtype, tolerance, ratio, channels):
    maps = [torch.randn(2, channels, HEIGHT // s, WIDTH // s).to('cuda', dtype).requires_grad_() for s in STRIDES]
    exact = [level.detach().double().requires_grad_() for level in maps]
    boxes = torch.cat([random_boxes(500, HEIGHT, WIDTH), torch.tensor([[-50.3, -20.3, 700.7, 450.7]])])
    rois = torch.cat([torch.randint(2, (len(boxes), 1)), boxes], dim=1).cuda()

    ours = pyramid_roi_align(maps, rois, (7, 7), STRIDES, sampling_ratio=ratio, triton=True)
    theirs = torch.stack([roi_align(m, rois.double(), 7, 1 / s, ratio, True) for m, s in zip(exact, STRIDES)], dim=1)
    grad = torch.randn_like(ours)
    actual = [ours.detach(), *torch.autograd.grad(ours, maps, grad)]
    expected = [theirs.detach(), *torch.autograd.grad(theirs, exact, grad.double())]
    assert ours.dtype == dtype
    assert not relative_errors(dict(enumerate(actual)), dict(enumerate(expected)), above=tolerance)


@pytest.mark.usefixtures('full_float32')
def test_mask_rcnn_has_the_same_losses_and_gradients_with_them(monkeypatch):
    data, results = batch(), []
    for switch in '1', '0':
        monkeypatch.setenv('AUGFPN_TRITON', switch)
        assert kernels_can_serve(data[0].cuda()) == (switch == '1')
        cfg = without_sampling('mask')
        torch.manual_seed(0)
        results.append(losses_and_gradients(build(cfg).cuda(), *data))
    (losses, gradients), (expected_losses, expected_gradients) = results
    close(losses, expected_losses)
    assert not relative_errors(gradients, expected_gradients, above=5e-3)
