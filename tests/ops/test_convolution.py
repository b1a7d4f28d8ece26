import pytest
import torch
import torch.nn.functional as F
from helpers import close

from mmdet_augfpn.ops import conv2d_by_products, convolution, faster_convolutions, winograd


def given(images, height, width, kernel, channels=(3, 5), dtype=torch.float64):
    x = torch.randn(images, channels[0], height, width, dtype=dtype).contiguous(memory_format=torch.channels_last)
    weight = torch.randn(channels[1], channels[0], kernel, kernel, dtype=dtype) / (kernel * channels[0] ** 0.5)
    return [tensor.requires_grad_() for tensor in (x, weight, torch.randn(channels[1], dtype=dtype))]


def is_ours(y):
    return 'Convolution' not in type(y.grad_fn).__name__


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(convolution, '_repays_the_transforms', lambda x, weight: True)
    monkeypatch.setattr(winograd, 'TILES_IN_A_BAND', 7)


@pytest.mark.parametrize('kernel', [1, 3])
def test_values_and_two_orders_of_gradients_are_torchs(kernel, at_any_size):
    def results(conv2d, tensors):
        y = conv2d(*tensors, padding=kernel // 2).relu_()
        first = torch.autograd.grad(y.sin().sum(), tensors, retain_graph=True)
        again = torch.autograd.grad(y.sin().sum(), tensors, create_graph=True)
        return y, first, torch.autograd.grad(sum(grad.square().sum() for grad in again), tensors)

    for i, (height, width) in enumerate([(1, 1), (4, 8), (3, 40), *torch.randint(1, 24, (9, 2)).tolist()]):
        tensors = given(1 + i % 5, height, width, kernel)[: 2 + i % 2]
        assert is_ours(conv2d_by_products(*tensors, padding=kernel // 2))
        close(results(conv2d_by_products, tensors), results(F.conv2d, tensors), 1e-9)


def test_float32_rounds_little():
    tensors = given(2, 16, 18, 3, (64, 64), torch.float32)
    y = conv2d_by_products(*tensors, padding=1)
    assert is_ours(y) and y.is_contiguous(memory_format=torch.channels_last)
    close(y.double(), F.conv2d(*(tensor.double() for tensor in tensors), padding=1), 2e-5)
    with torch.autocast('cpu', torch.bfloat16):
        ours = torch.autograd.grad(y, tensors, y.detach())
    close(ours, torch.autograd.grad(F.conv2d(*tensors, padding=1), tensors, y.detach()), 1e-3)


@pytest.mark.parametrize('kernel', [1, 3])
@pytest.mark.parametrize('options', [dict(stride=(1, 2)), dict(padding=2), dict(dilation=2), dict(padding='same')])
def test_other_convolutions_are_left_to_torch(kernel, options, at_any_size):
    tensors, options = given(2, 6, 7, kernel), dict(padding=kernel // 2) | options
    close(conv2d_by_products(*tensors, **options), F.conv2d(*tensors, **options), 0)


@pytest.mark.parametrize('suits_the_cpu', [True, False])
def test_layers_use_products_only_within_the_context_on_float32_channels_last_maps(suits_the_cpu, monkeypatch):
    monkeypatch.setattr(convolution, '_has_mkl_and_only_avx2', lambda: suits_the_cpu)
    layer, x = torch.nn.Conv2d(3, 5, 1), given(2, 6, 7, 1, dtype=torch.float32)[0]
    with faster_convolutions(x):
        assert is_ours(layer(x)) == suits_the_cpu and layer(x.contiguous()).is_contiguous()
    assert not is_ours(layer(x))
    with torch.autocast('cpu', torch.bfloat16), faster_convolutions(x):
        assert layer(x).dtype == torch.bfloat16
