import pytest
import torch

from mmdet_augfpn.ops import cached_on_device, constant
from mmdet_augfpn.ops.constants import MOST_KEPT

CPU = torch.device('cpu')


def test_what_inference_made_is_reused_and_serves_training():
    with torch.inference_mode():
        first = constant((2.5, 7), torch.float32, CPU)
    x = torch.ones(2, requires_grad=True)
    assert constant((2.5, 7), torch.float32, CPU) is first
    assert torch.autograd.grad((x * first).sum(), x)[0].tolist() == [2.5, 7]


def test_only_the_latest_are_kept():
    zeros = cached_on_device(torch.zeros)
    made = [zeros(size) for size in range(MOST_KEPT + 1)]
    assert zeros(1) is made[1] and zeros(0) is not made[0]


@pytest.mark.filterwarnings('ignore')
def test_a_trace_keeps_its_sizes_dynamic():
    count_to = cached_on_device(lambda size: torch.arange(size))
    count_to(3)
    traced = torch.jit.trace(lambda x: x + count_to(x.shape[0]), torch.zeros(3))
    assert traced(torch.zeros(5)).tolist() == [0, 1, 2, 3, 4]
