"""Greedy NMS in one launch, for which the host does not wait.

A program takes one image's candidates, best first, a block at a time, until it has kept enough.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK, WARPS = 64, 16


def greedy_choice(
    boxes: Tensor, scores: Tensor, groups: Tensor, iou_threshold: float, most: int
) -> tuple[Tensor, Tensor]:
    """The result of `batched_nms`, for float32 candidates of which the invalid ones have the score -inf."""
    images, count = scores.shape
    index = scores.new_zeros(images, min(count, most), dtype=torch.long)
    kept = torch.zeros_like(index, dtype=torch.bool)
    if index.numel():
        ranked, order = scores.contiguous().sort(descending=True, stable=True)
        with torch.cuda.device_of(scores):
            _kernel[(images,)](
                boxes.contiguous(), groups, ranked, order, index, kept, float(iou_threshold),
                *groups.stride(), count, index.shape[1], BLOCK=BLOCK, num_warps=WARPS,
            )  # fmt: skip
    return index, kept


@triton.jit(do_not_specialize=['image_step', 'group_step', 'count', 'most'])
def _kernel(
    boxes, groups, ranked, order, index, kept, threshold, image_step, group_step, count, most, BLOCK: tl.constexpr
):
    image, lane = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    boxes, groups = boxes + image * count * 4, groups + image * image_step
    ranked, order = ranked + image * count, order + image * count
    index, kept = index + image * most, kept + image * most

    first, found = 0, 0
    while (first < count) & (found < most):
        is_candidate = first + lane < count
        rows = tl.load(order + first + lane, mask=is_candidate, other=0)
        scores = tl.load(ranked + first + lane, mask=is_candidate, other=-float('inf'))
        is_free = scores > -float('inf')
        for start in range(0, found, BLOCK):
            is_kept = start + lane < found
            better = tl.load(index + start + lane, mask=is_kept, other=0)
            is_free &= ~_any(_overlap(boxes, groups, group_step, better, rows, threshold) & is_kept[:, None])

        # Within the block, a box stays unless a better one that stays overlaps it. Each round settles some.
        beats = _overlap(boxes, groups, group_step, rows, rows, threshold) & (lane[:, None] < lane[None, :])
        stays, changes = is_free, 1
        while changes > 0:
            stayed, stays = stays, is_free & ~_any(beats & stays[:, None])
            changes = tl.sum((stays != stayed).to(tl.int32))

        place = found + tl.cumsum(stays.to(tl.int32)) - 1
        tl.store(index + place, rows, mask=stays & (place < most))
        tl.store(kept + place, stays, mask=stays & (place < most))
        tl.debug_barrier()  # the next block reads what other threads have just stored
        found += tl.sum(stays.to(tl.int32))
        is_last = tl.max((scores == -float('inf')).to(tl.int32)) > 0
        first = tl.where(is_last, count, first + BLOCK)


@triton.jit
def _overlap(boxes, groups, group_step, these, those, threshold):
    """For each pair of `these` and `those` rows: whether they are of one group, and their IoU is above `threshold`."""
    x1, y1, x2, y2, group = _candidates(boxes, groups, group_step, these[:, None])
    u1, v1, u2, v2, other_group = _candidates(boxes, groups, group_step, those[None, :])
    width, height = tl.minimum(x2, u2) - tl.maximum(x1, u1), tl.minimum(y2, v2) - tl.maximum(y1, v1)
    shared = width * height
    union = (x2 - x1) * (y2 - y1) + (u2 - u1) * (v2 - v1) - shared
    return (group == other_group) & (tl.minimum(width, height) > 0) & (shared > threshold * union)


@triton.jit
def _candidates(boxes, groups, group_step, rows):
    box = boxes + 4 * rows
    group = tl.load(groups + rows * group_step).to(tl.int32)
    return tl.load(box), tl.load(box + 1), tl.load(box + 2), tl.load(box + 3), group


@triton.jit
def _any(pairs):
    """Down each column."""
    return tl.max(pairs.to(tl.int32), axis=0) > 0
