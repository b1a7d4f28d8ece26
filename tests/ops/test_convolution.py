from types import SimpleNamespace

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
    tensors = given(2, 16, 18, 3, (128, 128), torch.float32)
    y = conv2d_by_products(*tensors, padding=1)
    assert is_ours(y) and y.is_contiguous(memory_format=torch.channels_last)
    close(y.double(), F.conv2d(*(tensor.double() for tensor in tensors), padding=1), 2e-5)
    with torch.autocast('cpu', torch.bfloat16):
        ours = torch.autograd.grad(y, tensors, y.detach())
    close(ours, torch.autograd.grad(F.conv2d(*tensors, padding=1), tensors, y.detach()), 1e-3)


@pytest.mark.parametrize('has_avx512', [True, False])
@pytest.mark.parametrize('images, height, width, channels', [(2, 5, 7, (3, 5)), (3, 1, 1, (17, 1)), (1, 4, 1, (1, 20))])
def test_either_library_computes_a_float32_1x1_convolution(has_avx512, images, height, width, channels, monkeypatch):
    monkeypatch.setattr(convolution, '_has_avx512', lambda: has_avx512)
    with_bias = given(images, height, width, 1, channels, torch.float32)
    for tensors in (with_bias, with_bias[:2]):
        outputs = [conv2d(*tensors).relu_() for conv2d in (conv2d_by_products, F.conv2d)]
        close(*((y, torch.autograd.grad(y.sin().sum(), tensors)) for y in outputs))


@pytest.mark.parametrize(
    'instructions, vendor, expected',
    [
        ('AVX2', 'AuthenticAMD', True),
        ('AVX512', 'AuthenticAMD', False),
        ('AVX512', 'GenuineIntel', True),
        ('DEFAULT', 'GenuineIntel', False),
    ],
)
def test_products_are_for_cpus_whose_widest_instructions_mkl_uses(instructions, vendor, expected, monkeypatch):
    monkeypatch.setattr(torch.backends.mkl, 'is_available', lambda: True)
    monkeypatch.setattr(torch.backends.cpu, 'get_cpu_capability', lambda: instructions)
    monkeypatch.setattr(convolution, 'Path', lambda _: SimpleNamespace(read_text=lambda: f'vendor_id : {vendor}'))
    assert convolution._has_mkl_at_full_speed.__wrapped__() == expected


@pytest.mark.parametrize('kernel', [1, 3])
@pytest.mark.parametrize('options', [dict(stride=(1, 2)), dict(padding=2), dict(dilation=2), dict(padding='same')])
def test_other_convolutions_are_left_to_torch(kernel, options, at_any_size):
    tensors, options = given(2, 6, 7, kernel), dict(padding=kernel // 2) | options
    close(conv2d_by_products(*tensors, **options), F.conv2d(*tensors, **options), 0)


@pytest.mark.parametrize('suits_the_cpu', [True, False])
def test_layers_use_products_only_within_the_context_on_float32_channels_last_maps(suits_the_cpu, monkeypatch):
    monkeypatch.setattr(convolution, '_has_mkl_at_full_speed', lambda: suits_the_cpu)
    layer, x = torch.nn.Conv2d(3, 5, 1), given(2, 6, 7, 1, dtype=torch.float32)[0]
    with faster_convolutions(x):
        assert is_ours(layer(x)) == suits_the_cpu and layer(x.contiguous()).is_contiguous()
    assert not is_ours(layer(x))
    with torch.autocast('cpu', torch.bfloat16), faster_convolutions(x):
        assert layer(x).dtype == torch.bfloat16
