"""The parts of a YOLO loss that touch many logits."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .softplus import softplus

BOX, OBJECTNESS, CLASSES = slice(4), 4, slice(5, None)
"""Their places among a prior's logits."""

VALUES_IN_A_CPU_CACHE = 2**16


def read_logits(levels: Sequence[Tensor], rows: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Reads what the loss needs, without joining the levels.

    Args:
        levels: For each level, its (B, priors, 5 + classes) logits.
        rows: For each level, some of its B * priors rows; P in all.

    Returns:
        In float32: the (B, N) objectness of all priors, and the box (P, 4) and class (P, classes) logits of `rows`.
    """
    return _ReadLogits.apply(rows, *levels)


def one_hot_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """(P,): the binary cross-entropy of (P, classes) logits against one-hot (P,) labels, summed over the classes."""
    return _OneHotCrossEntropy.apply(logits, labels[:, None])


class _ReadLogits(torch.autograd.Function):
    """Autograd would build, and then add up, a dense gradient for each output. This builds one."""

    @staticmethod
    def forward(ctx: Any, rows: Sequence[Tensor], *levels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.rows, ctx.shapes, ctx.dtype = rows, [level.shape for level in levels], levels[0].dtype
        ctx.lengths = [len(index) for index in rows]

        def chosen(columns: slice) -> Tensor:
            tables = [level.flatten(0, 1)[:, columns] for level in levels]
            joined = tables[0].new_empty(sum(ctx.lengths), tables[0].shape[1])
            for table, index, part in zip(tables, rows, joined.split(ctx.lengths)):
                torch.index_select(table, 0, index, out=part)
            return joined.float()

        return torch.cat([level[:, :, OBJECTNESS] for level in levels], dim=1).float(), chosen(BOX), chosen(CLASSES)

    @staticmethod
    def backward(ctx: Any, objectness: Tensor, boxes: Tensor, classes: Tensor) -> tuple[Tensor | None, ...]:
        objectness_by_level = objectness.split([shape[1] for shape in ctx.shapes], dim=1)
        before_classes = F.pad(boxes, (0, 1))
        rows_by_level = zip(*(part.to(ctx.dtype).split(ctx.lengths) for part in (before_classes, classes)))
        grads = [boxes.new_zeros(shape, dtype=ctx.dtype) for shape in ctx.shapes]
        for grad, of_objectness, index, of_rows in zip(grads, objectness_by_level, ctx.rows, rows_by_level):
            grad[:, :, OBJECTNESS] = of_objectness
            grad.flatten(0, 1).index_add_(0, index, torch.cat(of_rows, dim=1))
        return None, *grads


class _OneHotCrossEntropy(torch.autograd.Function):
    """The loss is softplus(x) for every class, less x for the true one, so no target has to be built."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        ctx.save_for_backward(logits, labels)
        bands = logits.split(max(VALUES_IN_A_CPU_CACHE // logits.shape[1], 1)) if logits.is_cpu else [logits]
        return torch.cat([softplus(band).sum(dim=1) for band in bands]) - logits.gather(1, labels).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        logits, labels = ctx.saved_tensors
        errors = logits.sigmoid().scatter_add_(1, labels, logits.new_full(labels.shape, -1))
        return errors.mul_(grad[:, None]), None
