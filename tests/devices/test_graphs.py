"""Features that CUDA graphs replay are those of the plain calls, whatever comes between."""

import copy

import pytest
import torch
from devices.families import needs_cuda, relative_errors, tiny_family
from helpers import build

from mmdet_augfpn.models.fast.features import channels_last_features
from mmdet_augfpn.ops import constants, graphs, resize

pytestmark = [needs_cuda, pytest.mark.usefixtures('full_float32')]


@pytest.fixture(autouse=True)
def replays(monkeypatch):
    """A list that grows with each replay. A call is captured the second time that it comes."""
    done, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setenv('AUGFPN_CUDA_GRAPHS', '1')
    monkeypatch.setattr(graphs, 'CALLS_BEFORE_CAPTURE', 1)
    monkeypatch.setattr(torch.cuda.CUDAGraph, 'replay', lambda graph: done.append(replay(graph)))
    return done


def twins(family='faster'):
    model = build(tiny_family(family)).cuda().train()
    return model, copy.deepcopy(model)


def images(height=64, width=96):
    return torch.randn(2, 3, height, width, device='cuda')


def all_maps(features):
    return [*features, *getattr(features, '_laterals', ())]


def check(model, plain, batches, amp=False, tolerance=1e-3):
    """All forward passes come before the one backward pass."""
    results = []
    for detector, extract in (model, channels_last_features), (plain, type(plain).extract_feat):
        detector.zero_grad()
        with torch.autocast('cuda', enabled=amp):
            maps = [level.float() for x in batches for level in all_maps(extract(detector, x))]
        if maps[0].requires_grad:
            sum(level.sin().sum() / 64 for level in maps).backward()
        gradients = {name: p.grad for name, p in detector.named_parameters() if p.grad is not None}
        results.append(dict(enumerate(level.detach() for level in maps)) | gradients)
    assert results[0].keys() == results[1].keys() and not relative_errors(*results, above=tolerance)


@pytest.mark.parametrize('family', ['faster', 'retinanet'])
@pytest.mark.parametrize('amp, tolerance', [(False, 1e-3), (True, 3e-2)])
def test_sizes_in_any_order_with_weights_that_change(family, amp, tolerance, replays):
    model, plain = twins(family)
    for size in [(64, 96), (96, 64), (128, 128), (32, 64)] * 4:
        check(model, plain, [images(*size)], amp, tolerance)
        for detector in model, plain:
            torch._foreach_mul_([parameter.data for parameter in detector.parameters()], 1.01)
    assert len(replays) == 2 * 4 * 3


def test_several_passes_before_one_backward_pass(replays):
    model, plain = twins()
    for _ in range(3):
        check(model, plain, [images(), images(96, 128), images()])
    assert replays


def test_modes_freezing_and_moves_are_noticed(replays):
    def in_place_of_the_data(detector):
        detector.neck.fpn_convs[0].conv.weight.data = detector.neck.fpn_convs[0].conv.weight.data * 2

    model, plain = twins()
    for change in (
        lambda detector: detector.eval(),
        lambda detector: detector.train(),
        lambda detector: detector.backbone.requires_grad_(False),
        in_place_of_the_data,
    ):
        change(model), change(plain)
        for mode in torch.inference_mode, torch.enable_grad, torch.no_grad:
            replays.clear()
            for _ in range(3):
                with mode():
                    check(model, plain, [images()])
            assert replays


def test_a_graph_outlives_the_cache_of_constants():
    model, plain = twins()
    for _ in range(2):
        check(model, plain, [images()])
    for size in range(2 * constants.MOST_KEPT):
        x = images(4 + size, 4 + size)
        resize.bilinear_upsample(resize.adaptive_avg_pool(x, (3, 3)), (size + 1, size + 1))
    check(model, plain, [images()])


def test_batch_statistics_and_the_switch_keep_graphs_away(replays, monkeypatch):
    model, plain = twins()
    with monkeypatch.context() as patch:
        patch.delenv('AUGFPN_CUDA_GRAPHS')
        for _ in range(3):
            check(model, plain, [images()])
    model.backbone.norm_eval = False
    for _ in range(3):
        channels_last_features(model.train(), images())
    assert not replays
