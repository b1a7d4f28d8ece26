import torch
from helpers import close

from mmdet_augfpn.models.roi_heads import SoftRoIExtractor, TwoViewRoIExtractor
from mmdet_augfpn.trained.explain import level_use

STRIDES = [4, 8, 16, 32]
BOXES = torch.tensor([[8.0, 8, 20, 20], [8, 8, 58, 58]])
MAPS = tuple(torch.full((1, 2, 128 // stride, 128 // stride), value) for stride, value in zip(STRIDES, [1.0, 2, 3, 4]))


def extractor(**options):
    layer = dict(type='RoIAlign', output_size=3, sampling_ratio=2)
    return SoftRoIExtractor(layer, 2, STRIDES, finest_scale=10, **options)


@torch.no_grad()
def test_a_share_is_the_gate_times_the_features():
    soft, gates = extractor(), torch.tensor([0.8, 0.1, 0.2, 0.1])
    soft.fusion.conv3x3.weight.zero_(), soft.fusion.conv3x3.bias.copy_(gates.logit())
    use = level_use(soft, MAPS, BOXES)
    close(use.gates, gates.expand(2, 4))
    close(use.shares, torch.tensor([0.4, 0.1, 0.3, 0.2]).expand(2, 4))
    assert use.sizes.tolist() == [12, 50] and use.fpn_level.tolist() == [0, 2]


@torch.no_grad()
def test_a_model_that_starts_as_an_fpn_uses_fpns_level_alone():
    close(level_use(extractor(start_as_fpn=True), MAPS, BOXES).shares, torch.eye(4)[[0, 2]])


@torch.no_grad()
def test_a_wider_view_counts_for_the_level_that_it_reads():
    two = TwoViewRoIExtractor(dict(type='RoIAlign', output_size=3, sampling_ratio=2), 2, STRIDES, finest_scale=5)
    torch.nn.init.dirac_(two.context.weight)
    use = level_use(two, MAPS, BOXES + 30)
    close(use.shares, torch.tensor([[0, 0.4, 0.6, 0], [0, 0, 0, 1]]))
    close(use.gates, torch.tensor([[0.0, 1, 1, 0], [0, 0, 0, 2]]))
