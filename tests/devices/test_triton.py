"""The Triton pooling kernel, compiled, at the sizes of a real model."""

import os

import pytest
import torch
from devices.families import losses_and_gradients, needs_cuda, relative_errors, without_sampling
from helpers import batch, build, close, python, random_boxes
from torchvision.ops import roi_align

from mmdet_augfpn.config.walking import sections
from mmdet_augfpn.ops import pyramid_roi_align
from mmdet_augfpn.ops.triton_choice import uses_triton

pytestmark = needs_cuda
pytest.importorskip('triton', minversion='3.0')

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


def test_is_the_default_unless_training_has_to_repeat():
    rows = torch.ones(4, 8, device='cuda', requires_grad=True)
    assert uses_triton(rows, None) and not uses_triton(rows.double(), None) and not uses_triton(rows.cpu(), None)
    torch.use_deterministic_algorithms(True)
    try:
        assert not uses_triton(rows, None) and uses_triton(rows.detach(), None)
    finally:
        torch.use_deterministic_algorithms(False)


def test_without_a_c_compiler_the_default_still_pools(tmp_path):
    code = """
import torch
from mmdet_augfpn.ops import pyramid_roi_align
from mmdet_augfpn.ops.triton_choice import uses_triton
ones = torch.ones(1, 8, 9, 9, device='cuda')
assert pyramid_roi_align([ones], ones.new_tensor([[0, 1, 1, 5, 5]]), (2, 2), [1]).allclose(ones.mean())
assert not uses_triton(ones, None)
"""
    assert python('-c', code, env=os.environ | dict(CC=str(tmp_path / 'absent'), TRITON_CACHE_DIR=str(tmp_path)))


@pytest.mark.parametrize('ratio', [0, 2])
def test_huge_and_diverged_boxes_end_and_leave_the_others_alone(ratio):
    maps = [torch.randn(1, 32, HEIGHT // s, WIDTH // s, device='cuda') for s in STRIDES]
    odd = [[-5e4, -5e4, 5e4, 5e4], [0, 0, 1e30, 1e30], [torch.nan] * 4, [-torch.inf, 0, torch.inf, 9], [9, 9, 3, 3]]
    rois = torch.nn.functional.pad(torch.cat([torch.tensor(odd), random_boxes(5)]), (1, 0)).cuda()
    ours, theirs = (
        pyramid_roi_align(maps, rois, (7, 7), STRIDES, sampling_ratio=ratio, triton=t) for t in (True, False)
    )
    assert ours.isfinite().all()
    close(ours[4:], theirs[4:], 1e-3)


@pytest.mark.usefixtures('full_float32')
def test_mask_rcnn_has_the_same_losses_and_gradients_with_it():
    data, results = batch(), []
    for triton in (True, False):
        cfg = without_sampling('mask')
        for _, section in sections(cfg.model):
            if section.get('type') == 'SoftRoIExtractor':
                section['triton'] = triton
        torch.manual_seed(0)
        results.append(losses_and_gradients(build(cfg).cuda(), *data))
    (losses, gradients), (expected_losses, expected_gradients) = results
    close(losses, expected_losses)
    assert not relative_errors(gradients, expected_gradients, above=5e-3)
