"""The parts of a YOLO loss that touch many logits."""

from typing import Any

import torch
from torch import Tensor


def read_logits(rows: Tensor, positives: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Reads (N, 5 + classes) rows of x, y, w, h, objectness and class logits, of which P are `positives`.

    Returns:
        In float32: the objectness of all rows (N,), and the box (P, 4) and class (P, classes) logits of the positives.
    """
    return _ReadLogits.apply(rows, positives)


def one_hot_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The binary cross-entropy of (P, classes) logits against one-hot (P,) labels, summed over all entries."""
    return _OneHotCrossEntropy.apply(logits, labels[:, None])


class _ReadLogits(torch.autograd.Function):
    """Autograd would build, and then add up, a dense gradient for each of the three outputs. This builds one."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, positives: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(positives)
        ctx.shape, ctx.dtype = rows.shape, rows.dtype
        boxes, classes = rows[:, :4].index_select(0, positives), rows[:, 5:].index_select(0, positives)
        return rows[:, 4].to(torch.float32, copy=True), boxes.float(), classes.float()

    @staticmethod
    def backward(ctx: Any, grad_objectness: Tensor, grad_boxes: Tensor, grad_classes: Tensor) -> tuple[Tensor, None]:
        (positives,) = ctx.saved_tensors
        grad = grad_boxes.new_zeros(ctx.shape, dtype=ctx.dtype)
        grad[:, 4] = grad_objectness
        grad_positives = torch.cat([grad_boxes, grad_boxes.new_zeros(len(positives), 1), grad_classes], dim=1)
        return grad.index_add_(0, positives, grad_positives.to(ctx.dtype)), None


class _OneHotCrossEntropy(torch.autograd.Function):
    """The loss is softplus(x) for every class, less x for the true one, so no target has to be built."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        ctx.save_for_backward(logits, labels)
        # This form of softplus avoids log1p, which is ten times slower on the CPU.
        softplus = logits.relu().sub_(logits.abs().sigmoid_().log_())
        return softplus.sum() - logits.gather(1, labels).sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        logits, labels = ctx.saved_tensors
        errors = logits.sigmoid().scatter_add_(1, labels, logits.new_full(labels.shape, -1))
        return errors.mul_(grad), None
