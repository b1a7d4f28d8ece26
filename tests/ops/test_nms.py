import io

import onnxruntime
import pytest
import torch
from helpers import needs_triton, random_boxes
from torchvision.ops import nms

from mmdet_augfpn.ops import batched_nms

TRACER = dict(dynamo=False) if torch.__version__ >= '2.5' else {}
DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'


def candidates(images, count, share_valid):
    boxes = torch.stack([random_boxes(count) - 20 for _ in range(images)])
    scores, valid = torch.randn(images, count), torch.rand(images, count) < share_valid
    boxes[~valid] = torch.nan
    return boxes, scores, torch.randint(3, (images, count)), valid


def plain_loop(boxes, scores, groups, valid, most):
    kept = []
    for image in range(len(boxes)):
        members = [(valid[image] & (groups[image] == group)).nonzero()[:, 0] for group in range(3)]
        rows = torch.cat([rows[nms(boxes[image, rows], scores[image, rows], 0.3)] for rows in members])
        kept.append(rows[scores[image, rows].argsort(descending=True)].tolist()[: most if most > 0 else None])
    return kept


def as_lists(index, kept):
    return [rows[: int(mask.sum())].tolist() for rows, mask in zip(index, kept)]


@pytest.mark.parametrize('few_are_valid', [False, True])
@pytest.mark.parametrize('most_in_one_call', [50, 200, 1000])  # on a GPU: part of an image, two images, all
def test_equals_a_loop_over_images_and_groups(few_are_valid, most_in_one_call, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.ops.nms.MOST_IN_ONE_CALL', most_in_one_call)
    monkeypatch.setattr('mmdet_augfpn.ops.nms.kernels_can_serve', lambda x: False)
    for count, share_valid, most in [(90, 0.8, 20), (90, 0.8, -1), (5, 1, 20), (9, 0, 4), (0, 1, 4)]:
        given = candidates(3, count, share_valid)
        index, kept = batched_nms(*(t.to(DEVICE) for t in given), 0.3, most, few_are_valid=few_are_valid)
        assert index.shape == (3, count if most < 0 else min(count, most))
        assert as_lists(index, kept) == plain_loop(*given, most)


@needs_triton
@pytest.mark.parametrize('count, share_valid, most', [(700, 0.8, 600), (700, 1, 150), (5, 1, 20), (9, 0, 4), (0, 1, 4)])
def test_the_triton_kernel_equals_that_loop(count, share_valid, most, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.ops.nms.kernels_can_serve', lambda x: True)
    given = candidates(2, count, share_valid)
    given[1][:, 3:4] = torch.nan  # a diverged score is no candidate, and must not end the search
    index, kept = batched_nms(*(t.to(DEVICE) for t in given), 0.3, most)
    assert index.shape == (2, min(count, most))
    assert as_lists(index, kept) == plain_loop(*given[:3], given[3] & ~given[1].isnan(), most)


@needs_triton
def test_the_triton_kernel_keeps_every_other_box_of_a_chain(monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.ops.nms.kernels_can_serve', lambda x: True)
    left = torch.arange(200.0, device=DEVICE)[None]
    boxes = torch.stack([left, 0 * left, left + 3, 0 * left + 1], dim=2)  # neighbours have an IoU of exactly 1/2
    for threshold, step in (0.4, 2), (0.5, 1):
        chosen = batched_nms(boxes, -left, left[0] * 0, left >= 0, threshold, 200)
        assert as_lists(*chosen) == [list(range(0, 200, step))]


class Suppress(torch.nn.Module):
    def forward(self, *given):
        return batched_nms(*given, 0.3, 20)


@pytest.mark.filterwarnings('ignore::torch.jit.TracerWarning', 'ignore:No names were found')
def test_traces_and_exports_for_other_sizes_and_for_no_boxes():
    example, file, axes = (
        candidates(1, 30, 0),
        io.BytesIO(),
        dict.fromkeys(['boxes', 'scores', 'groups', 'valid'], [0, 1]),
    )
    torch.onnx.export(Suppress(), example, file, input_names=list(axes), dynamic_axes=axes, opset_version=17, **TRACER)
    session, traced = onnxruntime.InferenceSession(file.getvalue()), torch.jit.trace(Suppress(), example)
    for given in candidates(3, 90, 0.8), candidates(2, 7, 0.8), candidates(2, 40, 0):
        exported = session.run(None, {name: tensor.numpy() for name, tensor in zip(axes, given)})
        assert as_lists(*exported) == as_lists(*traced(*given)) == plain_loop(*given, 20)
