"""The parts of a YOLO loss that touch many logits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .softplus import softplus

OBJECTNESS = 4
"""Its place among a prior's logits: after x, y, w and h, and before the classes."""


def read_logits(levels: Sequence[Tensor], rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Reads what the loss needs, without joining the levels.

    Args:
        levels: For each level, its (B, priors, 5 + classes) logits.
        rows: For each level, some of its B * priors rows; P in all.

    Returns:
        In float32: the (B, N) objectness of all priors, and the (P, 5 + classes) logits of the `rows`.
    """
    return _ReadLogits.apply(rows, *levels)


def one_hot_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """(P,): the binary cross-entropy of (P, classes) logits against one-hot (P,) labels, summed over the classes."""
    return _OneHotCrossEntropy.apply(logits, labels[:, None])


class _ReadLogits(torch.autograd.Function):
    """Autograd would build, and then add up, a dense gradient for each output. This builds one."""

    @staticmethod
    def forward(ctx: Any, rows: Sequence[Tensor], *levels: Tensor) -> tuple[Tensor, Tensor]:
        ctx.rows, ctx.shapes, ctx.dtype = rows, [level.shape for level in levels], levels[0].dtype
        lengths = [len(index) for index in rows]
        chosen = levels[0].new_empty(sum(lengths), levels[0].shape[2])
        for level, index, part in zip(levels, rows, chosen.split(lengths)):
            torch.index_select(level.flatten(0, 1), 0, index, out=part)
        return torch.cat([level[:, :, OBJECTNESS] for level in levels], dim=1).float(), chosen.float()

    @staticmethod
    def backward(ctx: Any, grad_objectness: Tensor, grad_chosen: Tensor) -> tuple[Tensor | None, ...]:
        of_objectness = grad_objectness.split([shape[1] for shape in ctx.shapes], dim=1)
        of_chosen = grad_chosen.to(ctx.dtype).split([len(index) for index in ctx.rows])
        grads = [grad_chosen.new_zeros(shape, dtype=ctx.dtype) for shape in ctx.shapes]
        for grad, objectness, index, chosen in zip(grads, of_objectness, ctx.rows, of_chosen):
            grad[:, :, OBJECTNESS] = objectness
            grad.flatten(0, 1).index_add_(0, index, chosen)
        return None, *grads


class _OneHotCrossEntropy(torch.autograd.Function):
    """The loss is softplus(x) for every class, less x for the true one, so no target has to be built."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        ctx.save_for_backward(logits, labels)
        return softplus(logits).sum(dim=1) - logits.gather(1, labels).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        logits, labels = ctx.saved_tensors
        errors = logits.sigmoid().scatter_add_(1, labels, logits.new_full(labels.shape, -1))
        return errors.mul_(grad[:, None]), None
