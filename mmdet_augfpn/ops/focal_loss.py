"""The sigmoid focal loss (Lin et al., ICCV 2017), without one-hot targets or autograd's dozen copies of the logits.

With z = -logit for a prior's own class, and z = logit for the others, p = sigmoid(z) is the probability of being wrong:

    loss      = a p^gamma softplus(z)                         a is alpha for the own class, else 1 - alpha
    dloss/dz  = a p^gamma (p + gamma (1 - p) softplus(z))
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .softplus import softplus


def focal_loss(logits: Tensor, labels: Tensor, weights: Tensor, alpha: float, gamma: float) -> Tensor:
    """The float32 sum over (N, C) `logits`, with (N,) `weights`. Of the (N,) `labels`, C is the background."""
    return _FocalLoss.apply(logits, labels[:, None], weights[:, None], alpha, gamma)


class _FocalLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor, weights: Tensor, alpha: float, gamma: float) -> Tensor:
        # One column of each row is set apart: the own class, or for the background the last, which changes nothing.
        is_object, column = labels < logits.shape[1], labels.clamp(max=logits.shape[1] - 1)
        sign, own_alpha = torch.where(is_object, -1.0, 1.0), torch.where(is_object, alpha, 1 - alpha)
        z = logits.to(torch.float32, copy=True)
        z.scatter_(1, column, z.gather(1, column) * sign)

        cross_entropy = softplus(z)
        p = z.sigmoid_()
        slopes = (1 - p).mul_(cross_entropy).mul_(gamma).add_(p)
        focus = p.pow_(gamma)

        def weighted(terms: Tensor, own_factor: Tensor) -> Tensor:
            own_terms = terms.mul_(focus).gather(1, column) * weights * own_factor
            return terms.mul_(weights * (1 - alpha)).scatter_(1, column, own_terms)

        ctx.save_for_backward(weighted(slopes, own_alpha * sign))
        return weighted(cross_entropy, own_alpha).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (slopes,) = ctx.saved_tensors
        return slopes * grad, None, None, None, None
