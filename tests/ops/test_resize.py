import torch
import torch.nn.functional as F
from helpers import close

from mmdet_augfpn.ops import adaptive_avg_pool, bilinear_upsample


def test_equal_to_torch_at_random_sizes():
    for height, width, *size in [(1, 1, 1, 1), (1, 5, 4, 1), *torch.randint(1, 45, (40, 4)).tolist()]:
        x = torch.randn(2, 3, height, width)
        close(adaptive_avg_pool(x, size), F.adaptive_avg_pool2d(x, size), 1e-5)
        close(bilinear_upsample(x, size), F.interpolate(x, size, mode='bilinear', align_corners=True), 1e-4)
