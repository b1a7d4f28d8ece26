"""Non-maximum suppression for a whole batch: padded candidates in, a padded choice out."""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import nms

from .constants import constant
from .kernels import kernels_can_serve

MOST_IN_ONE_CALL = 30_000
"""On a GPU, torchvision's NMS holds a bit for each pair of boxes: this is about 110 MB."""
MOST_KEPT_BY_KERNEL = 4096
"""The kernel compares each candidate with all that it has kept, on one of the GPU's multiprocessors."""


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    groups: Tensor,
    valid: Tensor,
    iou_threshold: float,
    most: int,
    *,
    few_are_valid: bool = False,
) -> tuple[Tensor, Tensor]:
    """Greedy NMS within each group of each image. It traces, and exports as ONNX's NonMaxSuppression.

    On a GPU without our Triton kernels, the host waits once for each `MOST_IN_ONE_CALL` candidates.

    Args:
        boxes: (B, N, 4) candidates, as x1, y1, x2, y2.
        scores: (B, N).
        groups: (B, N) or (N,) classes or levels, from 0. Only boxes of one group suppress each other.
        valid: (B, N). The other candidates may hold anything.
        iou_threshold: A box goes if it overlaps a better one by more than this.
        most: How many to keep of an image; -1 for all.
        few_are_valid: Drop the invalid candidates first, which is worth the further wait after a score threshold.

    Returns:
        (B, K) indices of the candidates, best first, where K is the smaller of N and `most`; and a (B, K) mask of
        those that were kept. The rest is padding.

    Example:
        >>> boxes = torch.tensor([[[0.0, 0, 9, 9], [1, 1, 9, 9], [20, 20, 30, 30]]])
        >>> scores = torch.tensor([[0.5, 0.9, 0.7]])
        >>> index, kept = batched_nms(boxes, scores, torch.zeros(3), scores > 0, 0.5, 100)
        >>> index[kept]
        tensor([1, 2])
    """
    boxes, groups = boxes.detach().float(), groups.expand_as(scores)
    scores = torch.where(valid, scores.detach().float(), constant(-torch.inf, torch.float32, scores.device))
    if 0 < most <= MOST_KEPT_BY_KERNEL and kernels_can_serve(scores):
        from .kernels.nms import greedy_choice

        return greedy_choice(boxes, scores, groups, iou_threshold, most)
    if torch.onnx.is_in_onnx_export():
        limit = most if most > 0 else torch.iinfo(torch.int32).max
        image, _, place = _OnnxNms.apply(_moved_apart(boxes, groups, valid), scores[:, None], iou_threshold, limit).T
        survivors = image * scores.shape[1] + place
    else:
        survivors = _survivors(boxes, scores, groups, valid, iou_threshold, few_are_valid)
    flat_scores = scores.flatten()
    left = torch.full_like(flat_scores, -torch.inf).scatter(0, survivors, flat_scores.index_select(0, survivors))
    best, index = top_k(left.view_as(scores), most)
    return index, best > -torch.inf


def top_k(values: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """`topk` along the last axis, of all values if there are fewer than `most` or that is -1. It traces."""
    count = values.shape[values.ndim - 1]  # a tensor while it is traced
    if most > 0:
        count = count.clamp(max=most) if isinstance(count, Tensor) else min(count, most)
    return values.topk(count)


def _survivors(
    boxes: Tensor, scores: Tensor, groups: Tensor, valid: Tensor, iou_threshold: float, few_are_valid: bool
) -> Tensor:
    """Indices into the flattened batch. Invalid candidates may be among them."""
    on_cpu, is_traced = boxes.device.type == 'cpu', torch.jit.is_tracing()
    if is_traced:
        calls = [valid.flatten().nonzero().squeeze(1)]
    elif not scores.numel():
        return scores.new_zeros(0, dtype=torch.long)
    elif on_cpu:  # its time is quadratic in the boxes of a call, and a call is cheap
        calls = _valid_by_group(groups, valid, most=0)
    elif few_are_valid or scores.shape[1] > MOST_IN_ONE_CALL:
        calls = _valid_by_group(groups, valid, MOST_IN_ONE_CALL)
    elif scores.numel() <= MOST_IN_ONE_CALL:
        return nms(_moved_apart(boxes, groups, valid).flatten(0, 1), scores.flatten(), iou_threshold)
    else:
        whole_images = MOST_IN_ONE_CALL // scores.shape[1] * scores.shape[1]
        calls = list(torch.arange(scores.numel(), device=scores.device).split(whole_images))
    if is_traced or not on_cpu:
        boxes = _moved_apart(boxes, groups, valid)
    boxes, scores = boxes.flatten(0, 1), scores.flatten()
    kept = [rows[nms(boxes.index_select(0, rows), scores.index_select(0, rows), iou_threshold)] for rows in calls]
    return torch.cat(kept)


def _valid_by_group(groups: Tensor, valid: Tensor, most: int) -> list[Tensor]:
    """The flat indices of the valid candidates, in runs of whole groups: as many as `most` boxes allow, or one."""
    rows = valid.flatten().nonzero().squeeze(1)
    if len(rows) <= most:
        return [rows]
    images, candidates = valid.shape
    group_of_batch, order = (groups.flatten()[rows].long() * images + rows // candidates).sort(stable=True)
    runs: list[int] = []
    for size in group_of_batch.unique_consecutive(return_counts=True)[1].tolist():
        if runs and runs[-1] + size <= most:
            runs[-1] += size
        else:
            runs.append(size)
    return list(rows[order].split(runs))


def _moved_apart(boxes: Tensor, groups: Tensor, valid: Tensor) -> Tensor:
    """The groups side by side and the images one below the other, so that none overlap. Invalid boxes get no area."""
    boxes = torch.where(valid[:, :, None], boxes, constant(0, boxes.dtype, boxes.device))
    pitch = boxes.max() - boxes.min() + 1
    x = groups.to(boxes.dtype)
    y = torch.arange(boxes.shape[0], device=boxes.device, dtype=boxes.dtype)[:, None].expand_as(x)
    return boxes.addcmul(torch.stack([x, y, x, y], dim=2), pitch)


class _OnnxNms(torch.autograd.Function):
    """From (B, N, 4) boxes and (B, 1, N) scores, where -inf is invalid, to rows of image, 0 and candidate."""

    @staticmethod
    def forward(ctx: Any, boxes: Tensor, scores: Tensor, iou_threshold: float, most: int) -> Tensor:
        rows = []
        for image in range(len(boxes)):
            (valid,) = torch.where(scores[image, 0] > -torch.inf)
            kept = valid[nms(boxes[image, valid], scores[image, 0, valid], iou_threshold)[:most]]
            rows.append(torch.stack([torch.full_like(kept, image), torch.zeros_like(kept), kept], dim=1))
        return torch.cat(rows)

    @staticmethod
    def symbolic(g: Any, boxes: Any, scores: Any, iou_threshold: float, most: int) -> Any:
        settings = most, float(iou_threshold), torch.finfo(torch.float32).min
        return g.op(
            'NonMaxSuppression', boxes, scores, *(g.op('Constant', value_t=torch.tensor([s])) for s in settings)
        )
