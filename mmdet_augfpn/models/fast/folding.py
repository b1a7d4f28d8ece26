"""Folds frozen BatchNorms into the convolutions before them, many in each operation:

    norm(conv(x)) = conv(x; weight * scale) + shift,   scale = gamma / sqrt(var + eps),   shift = beta - scale * mean

It is done anew in every pass, so it is never stale, and gamma and beta still train through it.
"""

from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ...ops import as_convolutions_read, autocast_dtype, grouped


class Folded(NamedTuple):
    """The tensors of a convolution that does its norm's work too."""

    weight: Tensor
    scale: Tensor | None
    """What `weight` still lacks. A CPU multiplies when it needs the product, so that this is still in the cache."""
    bias: Tensor

    def scaled_weight(self) -> Tensor:
        return self.weight if self.scale is None else self.weight * self.scale


class Pair(NamedTuple):
    """The tensors of a convolution and of its norm."""

    weight: Tensor
    gamma: Tensor
    beta: Tensor
    mean: Tensor
    var: Tensor
    eps: float

    @classmethod
    def of(cls, conv: nn.Conv2d, norm: nn.Module) -> 'Pair | None':
        """None unless `norm` is a BatchNorm with fixed statistics."""
        if not isinstance(norm, _BatchNorm) or norm.training or not norm.affine:
            return None
        mean, var, bias = norm.running_mean, norm.running_var, conv.bias
        if mean is None or var is None:
            return None
        return cls(conv.weight, norm.weight, norm.bias, mean if bias is None else mean - bias, var, norm.eps)


def fold(pairs: list[Pair]) -> list[Folded]:
    """In the order of `pairs`."""
    folded = {}
    for alike in grouped(pairs, _kind):
        folded.update(_fold_alike(alike))
    return [folded[id(pair)] for pair in pairs]


def _kind(pair: Pair) -> Hashable:
    """Frozen layers are kept apart from those that train, or the backward pass would reach them."""
    trained = pair.weight.requires_grad, pair.gamma.requires_grad, pair.beta.requires_grad, pair.mean.requires_grad
    return trained, pair.eps, pair.weight.dtype


def _fold_alike(pairs: list[Pair]) -> dict[int, Folded]:
    """By the pairs' ids. On a GPU, where each operation is a launch, weights of one shape are scaled as one stack."""
    like = pairs[0].weight
    on_cpu = like.device.type == 'cpu'
    stacks = [[pair] for pair in pairs] if on_cpu else grouped(pairs, lambda pair: pair.weight.shape[1:])
    pairs = [pair for stack in stacks for pair in stack]

    _, *vectors, eps = zip(*pairs)
    gamma, beta, mean, var = map(torch.cat, vectors)
    scale = gamma * torch.rsqrt(var + eps[0])
    biases = torch.addcmul(beta, scale, mean, value=-1).to(autocast_dtype(like)).split(_channels(pairs))
    scales = scale.to(like.dtype).view(-1, 1, 1, 1).split([sum(_channels(stack)) for stack in stacks])

    if on_cpu:
        return {id(pair): Folded(pair.weight, own, bias) for pair, own, bias in zip(pairs, scales, biases)}
    weights = [weight for stack, own in zip(stacks, scales) for weight in _scaled_together(stack, own)]
    return {id(pair): Folded(weight, None, bias) for pair, weight, bias in zip(pairs, weights, biases)}


def _scaled_together(stack: list[Pair], scale: Tensor) -> tuple[Tensor, ...]:
    weights = torch.cat([pair.weight for pair in stack]) if len(stack) > 1 else stack[0].weight
    return as_convolutions_read(weights, scale).split(_channels(stack))


def _channels(pairs: list[Pair]) -> list[int]:
    return [pair.gamma.shape[0] for pair in pairs]
