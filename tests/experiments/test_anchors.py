import pytest
import torch

from mmdet_augfpn.experiments.anchor_fitting import fit_anchors


@pytest.mark.parametrize('sizes', [[[20, 30]], [[1, 1]] * 5, [[20, 30], [20, 30], [200, 90]]])
def test_few_distinct_sizes_still_give_distinct_anchors(sizes):
    anchors = fit_anchors(torch.tensor(sizes).float(), 15)
    assert len(set(anchors)) == len(anchors) == 15 and {tuple(size) for size in sizes} <= set(anchors)


def test_finds_planted_clusters():
    centres = torch.tensor([[12.0, 20], [90, 40], [150, 300]])
    sizes = centres.repeat(200, 1) * (0.05 * torch.randn(600, 2)).exp()
    assert torch.allclose(torch.tensor(fit_anchors(sizes, 3)).float(), centres, rtol=0.05)
