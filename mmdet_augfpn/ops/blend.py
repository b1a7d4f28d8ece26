"""The weighted sum of a stack of maps."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .tracing import is_being_traced


def blend(maps: Tensor, weights: Tensor) -> Tensor:
    """(N, C, H, W): the sum over i of weights[:, i] * maps[:, i], for (N, n, C, H, W) maps and (N, n, H, W) weights."""
    weights = weights.to(maps.dtype)
    if is_being_traced():
        return (weights[:, :, None] * maps).sum(dim=1)
    return _Blend.apply(maps.permute(0, 3, 4, 1, 2), weights.permute(0, 2, 3, 1)[..., None]).permute(0, 3, 1, 2)


class _Blend(torch.autograd.Function):
    """Sums (..., n, C) maps by (..., n, 1) weights. Autograd would make three tensors of the maps' size; this, one."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(maps, weights)
        total = maps[..., 0, :] * weights[..., 0, :]
        for i in range(1, maps.shape[-2]):
            total.addcmul_(maps[..., i, :], weights[..., i, :])
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        maps, weights = ctx.saved_tensors
        grad = grad.contiguous().unsqueeze(-2)
        products = maps * grad
        grad_weights = products.sum(dim=-1, keepdim=True)
        return torch.mul(weights, grad, out=products), grad_weights
