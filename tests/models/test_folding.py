"""What folding must keep, beyond the values and gradients that `test_fast_modules.py` compares."""

import pytest
import torch
from helpers import close
from mmdet.registry import MODELS
from torch import nn

from mmdet_augfpn.models.fast.blocks import run_stages


def frozen_pair(channels, eps=1e-5, bias=False):
    norm = nn.BatchNorm2d(channels, eps).eval()
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        tensor.data.uniform_(0.5, 1.5)
    return [nn.Conv2d(channels, channels, 1, bias=bias), norm]


def test_layers_that_differ_in_eps_bias_and_what_trains_get_their_own_gradients():
    layers = nn.Sequential(
        *frozen_pair(3), *frozen_pair(3, 0.5, True), nn.ReLU6(True), *frozen_pair(3), *frozen_pair(3)
    )
    layers[0].requires_grad_(False), layers[6].requires_grad_(False)
    x = 20 * torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)  # ReLU6 clips at both ends
    trained = [parameter for parameter in layers.parameters() if parameter.requires_grad]
    results = [(y, torch.autograd.grad(y.square().sum(), trained)) for y in (*run_stages([layers], x, [0]), layers(x))]
    close(*results, 1e-3)


@pytest.mark.parametrize('name', ['conv1.weight', 'bn1.weight', 'bn1.bias', 'bn1.running_mean', 'bn1.running_var'])
def test_a_write_that_autograd_cannot_see_counts_in_the_next_pass(name):
    backbone, x = MODELS.build(dict(type='FastResNet', depth=18, base_channels=2)), torch.randn(1, 3, 16, 16)
    backbone.eval()
    with torch.no_grad():
        before = backbone(x)[0]
        backbone.state_dict()[name].numpy()[:] += 0.5
        assert not torch.allclose(backbone(x)[0], before)


def test_the_backward_pass_stops_at_the_frozen_stages():
    backbone = MODELS.build(dict(type='FastResNet', depth=18, base_channels=2, frozen_stages=2))
    backbone.train()
    assert [level.requires_grad for level in backbone(torch.randn(1, 3, 16, 16))] == [False, False, True, True]
