"""Anchors that suit a set of object sizes."""

from collections.abc import Iterator
from itertools import count as counting

import numpy as np
import torch
from scipy.cluster.vq import kmeans
from torch import Tensor

Size = tuple[int, int]
MOST_CLUSTERED = 20_000
SPREAD = 1.2


def fit_anchors(sizes: Tensor, count: int, ratio_thr: float = 4.0) -> list[Size]:
    """`count` distinct anchors, smallest first: k-means on log sizes, where distance is the ratio that matching uses.

    k-means neglects rare sizes, so while over 1% are out of reach, those get more weight and it runs again.
    """
    sizes = seeded_sample(sizes, MOST_CLUSTERED).clamp(min=1)
    weighted, best, fewest_missed = sizes, [], len(sizes) + 1
    for _ in range(6):
        anchors = _cluster(weighted, count)
        missed = sizes[side_fit(sizes, torch.tensor(anchors)) <= 1 / ratio_thr]
        if len(missed) < fewest_missed:
            best, fewest_missed = anchors, len(missed)
        if len(missed) <= len(sizes) / 100:
            break
        weighted = torch.cat([weighted, missed.repeat(3, 1)])
    return best


def side_fit(sizes: Tensor, anchors: Tensor) -> Tensor:
    """For each object, the worse side ratio to its best anchor: 1 is a perfect fit."""
    ratios = sizes[:, None] / anchors
    return torch.minimum(ratios, 1 / ratios).amin(2).amax(1)


def seeded_sample(rows: Tensor, most: int) -> Tensor:
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:most]]


def _cluster(sizes: Tensor, count: int) -> list[Size]:
    """With fewer distinct sizes than `count`, smaller and larger copies of them fill the list."""
    points = sizes.double().log().numpy()
    distinct = len(np.unique(points, axis=0))
    centres = np.exp(kmeans(points, min(count, distinct), iter=5, seed=0)[0])
    anchors: list[Size] = []
    for factor in _factors():
        for width, height in centres * factor:
            anchor = max(1, round(width)), max(1, round(height))
            if anchor not in anchors:
                anchors.append(anchor)
        if len(anchors) >= count:
            break
    return sorted(anchors[:count], key=lambda anchor: anchor[0] * anchor[1])


def _factors() -> Iterator[float]:
    """1, and then ever smaller and larger by turns."""
    yield 1
    for step in counting(1):
        yield SPREAD**-step
        yield SPREAD**step
