"""The part of a YOLO loss that touches the dense predictions."""

from typing import Any

import torch
from torch import Tensor


class _ReadLogits(torch.autograd.Function):
    """Autograd would build, and then add up, a dense gradient for each of the three outputs. This builds one."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        picked = rows.index_select(0, index).float()
        ctx.save_for_backward(picked, index, labels)
        ctx.shape, ctx.dtype = rows.shape, rows.dtype
        # Cross-entropy against a one-hot target is softplus(x) for every class, less x for the true one.
        # softplus(x) = relu(x) - log(sigmoid(|x|)), which avoids log1p: that is ten times slower on the CPU.
        softplus = picked.relu().sub_(picked.abs().sigmoid_().log_())
        class_loss = softplus[:, 5:].sum() - picked.gather(1, labels[:, None] + 5).sum()
        return rows[:, 4].float().clone(), picked[:, :4].clone(), class_loss

    @staticmethod
    def backward(ctx: Any, grad_objectness: Tensor, grad_boxes: Tensor, grad_class_loss: Tensor) -> tuple:
        picked, index, labels = ctx.saved_tensors
        grad_picked = picked.sigmoid()
        grad_picked.scatter_add_(1, labels[:, None] + 5, grad_picked.new_full((len(labels), 1), -1))
        grad_picked *= grad_class_loss
        grad_picked[:, :4], grad_picked[:, 4] = grad_boxes, 0
        grad = picked.new_zeros(ctx.shape, dtype=ctx.dtype)
        grad[:, 4] = grad_objectness
        return grad.index_add_(0, index, grad_picked.to(ctx.dtype)), None, None


def read_logits(rows: Tensor, index: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Reads (N, 5 + classes) rows of x, y, w, h, objectness and class logits, of which `index` (P,) are positive.

    Returns:
        In float32: the objectness of all rows (N,), the box logits of the positives (P, 4), and their binary
        cross-entropy against `labels` (P,), summed over positives and classes.
    """
    return _ReadLogits.apply(rows, index, labels)
