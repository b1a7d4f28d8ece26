"""Picks the candidates for NMS from a dense head's logits: the best pairs of prior and class, for a whole batch."""

import torch
from torch import Tensor

from .boxes import take_rows
from .constants import constant
from .nms import top_k
from .tracing import is_being_traced


def best_scores(
    logits: Tensor, threshold: float, most: int, *, factors: Tensor | None = None, levels: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The `most` best scores of each image, or all if that is -1. It traces.

    The best pairs belong to the priors whose best class is best, so only those priors' logits become scores.

    Args:
        logits: (B, N, C). A score is the sigmoid.
        threshold: Scores that are not above it are padding.
        factors: (B, N) float32, by which each prior's scores are multiplied.
        levels: (L, N): the priors of each level, as a mask. With it, each level gives its own `most`.

    Returns:
        The float32 scores, their priors and their classes, each (B, K).
    """
    padding = constant(-torch.inf, torch.float32, logits.device)  # torch 2.1 would export a number as a double
    bounds = logits.amax(dim=2).float().sigmoid()
    if factors is not None:
        bounds = bounds * factors
    bounds = bounds[:, None] if levels is None else torch.where(levels, bounds[:, None], padding)
    bounds, priors = _best_above(bounds, threshold, most)  # (B, L, priors)

    scores = take_rows(logits, priors.flatten(1)).float().sigmoid()
    if factors is not None:
        scores = scores * factors.gather(1, priors.flatten(1))[:, :, None]
    if levels is not None:  # a small level was filled up with the priors of others
        scores = torch.where(bounds.flatten(1)[:, :, None] > threshold, scores, padding)
    scores, pairs = _best_above(scores.reshape(priors.shape[0], priors.shape[1], -1), threshold, most)
    classes = logits.shape[2]
    return scores.flatten(1), priors.gather(2, pairs // classes).flatten(1), (pairs % classes).flatten(1)


def _best_above(values: Tensor, threshold: float, most: int) -> tuple[Tensor, Tensor]:
    """`top_k`. It stops at the threshold on a CPU, where counting costs no wait, and where nothing else bounds it."""
    if not is_being_traced() and (values.is_cpu or most <= 0):
        above = max(int((values > threshold).sum(dim=-1).max()), 1)
        most = min(most, above) if most > 0 else above
    return top_k(values, most)
