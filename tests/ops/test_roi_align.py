import sys
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from helpers import close, needs_triton, random_boxes
from torchvision.ops import roi_align

from mmdet_augfpn.ops import bags, find_roi_taps, pyramid_roi_align, sparse

STRIDES = [4, 8, 32, 128]
AWKWARD = [
    [-90, -90, -40, -40],  # outside
    [200, 10, 260, 50],
    [20, 20, 20, 20],  # no size
    [20, 20, 20.01, 70],
    [-200, -150, 400, 300],  # larger than the image
    [0, 0, 128, 96],
    [120, 90, 131, 99],  # over the far corner
    [60, 60, 30, 20],  # turned round
]
DEVICES = ['cpu', *['cuda'] * torch.cuda.is_available()]


def inputs(dtype=torch.float32, count=24, device='cpu'):
    maps = [torch.randn(2, 5, -(-96 // s), -(-130 // s)).to(device, dtype).requires_grad_() for s in STRIDES]
    boxes = torch.cat([random_boxes(count), torch.tensor(AWKWARD) + 0.013])
    return maps, torch.cat([torch.randint(2, (len(boxes), 1)), boxes], 1).to(device)


def check_against_torchvision(maps, rois, size, ratio, aligned, tolerance, **options):
    ours = pyramid_roi_align(maps, rois, size, STRIDES, sampling_ratio=ratio, aligned=aligned, **options)
    exact = [m.detach().cpu().double().requires_grad_() for m in maps]
    theirs = torch.stack(
        [roi_align(m, rois.cpu().double(), size, 1 / s, ratio, aligned) for m, s in zip(exact, STRIDES)], 1
    )
    assert ours.dtype == maps[0].dtype
    close(ours.cpu().double(), theirs, tolerance)
    grad = torch.randn_like(ours)
    for a, b in zip(torch.autograd.grad(ours, maps, grad), torch.autograd.grad(theirs, exact, grad.cpu().double())):
        close(a.cpu().double(), b, tolerance)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('aligned', [True, False])
@pytest.mark.parametrize('ratio', [0, 1, 2, 3])
@pytest.mark.parametrize(
    'dtype, tolerance', [(torch.float64, 1e-9), (torch.float32, 1e-4), (torch.float16, 1e-3), (torch.bfloat16, 8e-3)]
)
def test_values_and_gradients_are_torchvisions(device, aligned, ratio, dtype, tolerance):
    maps, rois = inputs(dtype, device=device)
    rois = rois if ratio or not aligned else rois[:-1]  # torchvision allocates a negative count for that one
    check_against_torchvision(maps, rois, (7, 5), ratio, aligned, tolerance)


@needs_triton
@pytest.mark.parametrize(
    'ratio, aligned, dtype, tolerance',
    [(2, True, torch.float32, 1e-4), (0, True, torch.float16, 2e-3), (3, False, torch.float32, 1e-4)],
)
def test_triton_kernel(ratio, aligned, dtype, tolerance):
    maps, rois = inputs(dtype, count=2, device=DEVICES[-1])
    chosen = [0, 1, 2, 4, 8] if ratio != 2 else [0, 5, 6, 8, 9]
    check_against_torchvision(maps, rois[chosen], (2, 3), ratio, aligned, tolerance, triton=True)


@needs_triton
def test_triton_reads_chosen_levels_and_gives_nan_for_an_image_or_a_level_that_does_not_exist():
    maps, rois = inputs(count=4, device=DEVICES[-1])
    rois, levels = rois[:4], torch.tensor([[3, 0], [-1, 2], [4, 1], [0, 1]], device=rois.device)
    expected = pyramid_roi_align(maps, rois, (1, 2), STRIDES, levels=levels.clamp(max=3), triton=False).detach()
    rois[3, 0], expected[2, 0], expected[3] = 2, torch.nan, torch.nan
    pooled = pyramid_roi_align(maps, rois, (1, 2), STRIDES, levels=levels, triton=True)
    torch.testing.assert_close(pooled, expected, equal_nan=True)


def test_the_kernel_serves_when_switched_on_unless_it_would_lose_precision_or_repeatability(monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.ops.roi_align.kernels_can_serve', lambda x: True)
    monkeypatch.setitem(sys.modules, 'mmdet_augfpn.ops.kernels.roi_align', None)
    (maps, rois), (doubles, _) = inputs(), inputs(torch.float64)
    monkeypatch.setenv('TRITON_INTERPRET', '0')
    with pytest.raises(ValueError, match='needs a CUDA device'):
        pyramid_roi_align(maps, rois, (1, 1), STRIDES, triton=True)
    monkeypatch.setenv('TRITON_INTERPRET', '1')
    with pytest.raises(ImportError, match='kernels'):
        pyramid_roi_align(maps, rois, (1, 1), STRIDES)
    monkeypatch.setattr(torch, 'are_deterministic_algorithms_enabled', lambda: True)
    for given, cause in (doubles, 'float64'), (maps, 'deterministic'):
        assert pyramid_roi_align(given, rois, (1, 1), STRIDES).isfinite().all()
        with pytest.raises(ValueError, match=cause):
            pyramid_roi_align(given, rois, (1, 1), STRIDES, triton=True)


@pytest.mark.parametrize('ratio', [0, 2])
def test_chosen_levels_are_a_selection_of_all(ratio):
    maps, rois = inputs()
    levels = torch.randint(4, (len(rois), 2))
    everything = pyramid_roi_align(maps, rois, (3, 3), STRIDES, sampling_ratio=ratio)
    chosen = pyramid_roi_align(maps, rois, (3, 3), STRIDES, sampling_ratio=ratio, levels=levels)
    close(chosen, everything[torch.arange(len(rois))[:, None], levels], 1e-6)


@pytest.mark.parametrize('ratio', [0, 2])
def test_no_rois_give_zero_gradients(ratio):
    maps, rois = inputs()
    pooled = pyramid_roi_align(maps, rois[:0], (7, 7), STRIDES, sampling_ratio=ratio)
    assert pooled.shape == (0, 4, 5, 7, 7)
    assert all(not grad.any() for grad in torch.autograd.grad(pooled.sum(), maps))


@pytest.mark.parametrize('ratio', [0, 2])
def test_boxes_of_a_diverged_model_do_not_crash(ratio):
    maps, rois = inputs()
    rois[0, 1:], rois[1, 3] = torch.nan, torch.inf
    pooled = pyramid_roi_align(maps, rois, (7, 7), STRIDES, sampling_ratio=ratio)
    close(pooled[2:], pyramid_roi_align(maps, rois[2:], (7, 7), STRIDES, sampling_ratio=ratio), 1e-6)


@pytest.mark.parametrize('aligned', [True, False])
def test_rois_far_larger_than_the_map_are_exact(aligned):
    maps, _ = inputs(torch.float64)
    corners = torch.rand(12, 4).double() * torch.tensor([-1500, -1500, 1500, 1500])
    check_against_torchvision(maps, F.pad(corners, (1, 0)), (2, 3), 0, aligned, 1e-9)


@pytest.mark.parametrize('side', [5e4, 1e30])
def test_a_huge_roi_costs_no_more_taps_than_the_map_has_cells(side):
    maps, rois = inputs()[0], torch.tensor([[0, -side, 0, side, side], [1, 4, 4, 60, 90]])
    taps = find_roi_taps(maps, rois, (7, 7), STRIDES, sampling_ratio=0)
    assert taps.pool(maps).isfinite().all() and max(part.shape[-1] for part in taps.matrix.taps) < 50


@pytest.mark.parametrize('ratio', [0, 2])
@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16])
@pytest.mark.parametrize('count, choose', [(32, False), (32, True), (1, True), (0, False)])
def test_a_large_pyramid_is_pooled_in_pieces_with_the_same_result(ratio, dtype, count, choose, monkeypatch):
    def results():
        pooled = pyramid_roi_align(maps, rois[:count], (3, 2), STRIDES, sampling_ratio=ratio, levels=levels)
        return pooled.mul_(2), torch.autograd.grad(pooled.sin().sum(), maps)

    (maps, rois), levels = inputs(dtype), torch.randint(4, (count, 2)) if choose else None
    whole = results()
    monkeypatch.setattr(bags, 'LARGE', 0)
    monkeypatch.setattr(bags, 'PIECE', 5 * 30)
    monkeypatch.setattr(torch, 'cat', lambda parts, dim, cat=torch.cat: cat(parts, dim))  # not the levels, on dim 0
    close(results(), whole, 0)


def test_taps_serve_several_pyramids_of_their_sizes():
    (maps, rois), (others, _) = inputs(), inputs()
    taps = find_roi_taps(maps, rois, (3, 3), STRIDES)
    shared = [taps.pool(pyramid) for pyramid in (maps, others)]
    apart = [pyramid_roi_align(pyramid, rois, (3, 3), STRIDES) for pyramid in (maps, others)]
    close(shared, apart, 0)
    close(*(torch.autograd.grad((a * b).sum(), maps + others) for a, b in (shared, apart)), 0)
    with pytest.raises(ValueError, match='sizes'):
        taps.pool([level.transpose(2, 3) for level in maps])


def test_the_gpus_transpose_has_short_bags_and_the_dense_ones_product(monkeypatch):
    monkeypatch.setattr(sparse, 'LONGEST_RUN', 4)
    for _ in range(30):
        sizes, grad = torch.randint(9, (6,)), torch.randn(6, 3)
        index, weight = torch.randint(1, 4, (sum(sizes),)).int() ** 2 % 7, torch.randn(sum(sizes))
        given = sparse.Bags(index, weight, F.pad(sizes.cumsum(0), (1, 0)).int())
        for num_rows in (5, 7):
            dense = torch.zeros(6, num_rows).index_put(
                (torch.repeat_interleave(sizes), index.long()), weight, accumulate=True
            )
            runs, totals = sparse.in_short_runs(sparse.transposed_by_sorting(given, num_rows))
            close(totals.times(runs.times(grad)), dense.T @ grad)
            assert runs.bounds.diff().max() <= 4


@pytest.mark.parametrize('image', [-1, 2, torch.nan])
def test_an_image_index_outside_the_batch_is_refused(image):
    with pytest.raises(ValueError, match='batch of 2'):
        pyramid_roi_align(inputs()[0], torch.tensor([[image, 4, 4, 20, 20.0]]), (7, 7), STRIDES)


@needs_triton
def test_triton_launches_on_the_device_of_the_maps(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch.cuda, 'device_of', lambda tensor: chosen.append(tensor.device) or nullcontext())
    maps, rois = inputs(device=DEVICES[-1])
    pyramid_roi_align(maps, rois[:1], (1, 1), STRIDES, triton=True).sum().backward()
    assert chosen == [maps[0].device] * 2


def test_autocast_does_not_round_the_boxes():
    maps, rois = inputs()
    with torch.autocast('cpu', torch.bfloat16):
        pooled = pyramid_roi_align(maps, rois, (7, 7), STRIDES)
    assert torch.equal(pooled, pyramid_roi_align(maps, rois, (7, 7), STRIDES))


def test_fixed_sampling_never_waits_for_the_device():
    """Meta tensors have no values, so reading one on the host would raise."""
    maps, rois = inputs(device='meta')
    pooled = pyramid_roi_align(maps, rois, (7, 7), STRIDES)
    assert [grad.shape for grad in torch.autograd.grad(pooled.sum(), maps)] == [m.shape for m in maps]


def test_bad_arguments_are_named():
    maps, rois = inputs()
    with pytest.raises(ValueError, match='strides'):
        pyramid_roi_align(maps[:2], rois, (7, 7), STRIDES)
    with pytest.raises(ValueError, match='rois must be'):
        pyramid_roi_align(maps, rois[:, 1:], (7, 7), STRIDES)
