"""Shows a detector its rare classes more often, since AP counts every class alike."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dataset import DefaultSampler


@DATA_SAMPLERS.register_module()
class RareClassSampler(DefaultSampler):
    """`DefaultSampler`, with epochs as long, in which an image's share goes by its rarest class.

    A class that is in n times fewer images than the commonest makes an image sqrt(n) times as likely, as in LVIS's
    repeat factors. Where the classes are equally common, an epoch has every image once.

    Args:
        most: No image is more than this many times as likely as another.
    """

    def __init__(self, dataset: Any, most: float = 8.0, **kwargs: Any) -> None:
        super().__init__(dataset, **kwargs)
        classes_by_image = [set(dataset.get_cat_ids(index)) for index in range(len(dataset))]
        images_with = Counter(label for classes in classes_by_image for label in classes)
        commonest = max(images_with.values(), default=1)
        rarest = [min((images_with[label] for label in classes), default=commonest) for classes in classes_by_image]
        self.weights = np.sqrt(commonest / np.array(rarest)).clip(max=most)

    def __iter__(self) -> Iterator[int]:
        if not self.shuffle or not len(self.weights):
            return super().__iter__()
        # The images lie end to end, each as long as its weight, and equally spaced points pick from them. So each is
        # drawn as often as expected, to within one.
        random = np.random.default_rng([self.seed, self.epoch])
        order = random.permutation(len(self.weights))
        ends = self.weights[order].cumsum()
        points = (np.arange(self.total_size) + random.random()) * ends[-1] / self.total_size
        drawn = random.permutation(order[np.searchsorted(ends[:-1], points, side='right')])
        return iter(drawn[self.rank :: self.world_size].tolist())
