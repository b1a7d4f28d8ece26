import pytest
import torch
import torch.nn.functional as F
from helpers import close

from mmdet_augfpn.ops import blend, pyramid_patches, row_chunks, to_channels_last, to_contiguous
from mmdet_augfpn.ops.chunks import padded_chunks


def channels_last_map():
    return torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last).requires_grad_()


def test_a_map_that_was_changed_behind_autograds_back_is_read_anew():
    handed_over = to_contiguous(channels_last_map())
    handed_over.detach().numpy()[0] *= 2
    assert torch.equal(to_channels_last(handed_over), handed_over)


@pytest.mark.parametrize('shape', [(2, 64, 70, 90), (1, 600, 3, 300), (3, 5, 1, 1)])
def test_large_maps_are_handed_over_whole(shape):
    original = torch.randn(shape).contiguous(memory_format=torch.channels_last)
    handed_over = to_contiguous(original)
    assert handed_over.is_contiguous() and torch.equal(handed_over, original)


def test_anothers_map_gets_a_contiguous_gradient():
    x, grad = torch.randn(2, 3, 4, 5, requires_grad=True), channels_last_map().detach()
    ours = to_channels_last(x)
    [returned] = torch.autograd.grad(ours, x, grad)
    assert ours.stride(1) == 1 and returned.is_contiguous() and torch.equal(returned, grad)


@pytest.mark.parametrize('count', [1, 2, 4])
def test_blend_is_the_weighted_sum(count):
    given = [torch.randn(*shape, requires_grad=True) for shape in [(2, count, 3, 4, 5), (2, count, 4, 5)]]
    ours, plain = blend(*given), torch.einsum('nichw,nihw->nchw', *given)
    close(ours, plain, 1e-5)
    close(*(torch.autograd.grad(y.sin().sum(), given) for y in (ours, plain)), 1e-5)


def test_patches_are_those_of_unfold():
    for _ in range(10):
        maps = [torch.randn(3, 2, *torch.randint(1, 6, (2,)).tolist()) for _ in range(3)]
        every = torch.cat([F.unfold(m, 3, padding=1) for m in maps], 2).view(3, 2, 3, 3, -1).permute(0, 4, 2, 3, 1)
        cells = torch.rand(every.shape[:2]).argsort()
        close(pyramid_patches(maps, cells), every[torch.arange(3)[:, None], cells], 0)


@pytest.mark.parametrize('rows, columns', [(0, 5), (5, 0), (7, 2**23), (3000, 268_569)])
def test_chunks_cover_each_row_once_within_the_budget(rows, columns):
    chunks = [range(chunk.start, chunk.stop) for chunk in row_chunks(rows, columns)]
    assert [row for chunk in chunks for row in chunk] == list(range(rows))
    assert all(len(chunk) == 1 or len(chunk) * columns <= 2**22 for chunk in chunks)


@pytest.mark.parametrize(
    'device, expected',
    [
        ('cpu', [(slice(0, 1), slice(0, 2)), (slice(0, 1), slice(2, 3)), (slice(1, 2), slice(0, 1))]),
        ('cuda', [(slice(None), slice(0, 32)), (slice(None), slice(32, 33))]),
    ],
)
def test_a_cpu_gets_each_images_own_rows_and_a_gpu_all_images_in_larger_chunks(device, expected):
    assert padded_chunks((3 if device == 'cpu' else 33, 1), 2**19, torch.device(device)) == expected
