from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import close

from mmdet_augfpn.ops import adaptive_avg_pool, bilinear_upsample

UPSAMPLE = partial(F.interpolate, mode='bilinear', align_corners=True)


@pytest.mark.parametrize('ours, theirs', [(adaptive_avg_pool, F.adaptive_avg_pool2d), (bilinear_upsample, UPSAMPLE)])
def test_values_and_gradients_equal_torchs_at_random_sizes(ours, theirs):
    for height, width, *size in [(1, 1, 1, 1), (1, 5, 4, 1), *torch.randint(1, 45, (30, 4)).tolist()]:
        x, grad = torch.randn(2, 3, height, width, requires_grad=True), torch.randn(2, 3, *size)
        close(*((y, torch.autograd.grad(y, x, grad)) for y in (ours(x, size), theirs(x, size))), 1e-4)
