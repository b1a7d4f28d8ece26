"""`CocoMetric` for a user's folder."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets.api_wrappers import COCO
from mmdet.registry import METRICS

from ..files import write_whole
from ..scoring import COCO_DETECTIONS, FastCocoMetric
from ..scoring.instances import Objects
from .cache import is_cached
from .image_reader import STOCK_LOADING
from .stored import current_copy, follow_released_copy, is_released_copy


@METRICS.register_module()
class SourceIdCocoMetric(FastCocoMetric):
    """Scores as `CocoMetric` does, but counts every detection if some image has more than 100 objects.

    The files at `outfile_prefix` carry the ids of the user's annotation file.

    Args:
        source: As for `FolderDataset`. The folder is read when `dataset_meta` gives the classes.
        loading: The first step of the data set's pipeline.
    """

    def __init__(
        self,
        ann_file: str | None = None,
        *,
        source: Mapping | None = None,
        loading: Mapping = STOCK_LOADING,
        **kwargs: Any,
    ) -> None:
        self._source, self._loading = source, dict(loading)
        follows_source = is_cached(ann_file) if source else is_released_copy(ann_file)
        self._copy = ann_file if follows_source else None
        super().__init__(None if follows_source else ann_file, **kwargs)

    @property
    def dataset_meta(self) -> dict | None:
        return self._dataset_meta

    @dataset_meta.setter
    def dataset_meta(self, meta: dict) -> None:
        self._dataset_meta = meta
        if self._copy and self._source:
            self._coco_api = COCO(current_copy(self._copy, self._source, meta['classes'], self._loading))
        elif self._copy:
            self._coco_api = COCO(follow_released_copy(self._copy, meta['classes']))

    @property
    def image_records(self) -> list[dict]:
        return list(self._coco_api.imgs.values())

    def caps(self, objects: Objects) -> tuple[int, Sequence[int]]:
        is_crowded = np.bincount(objects.images[~objects.is_crowd]).max(initial=0) > COCO_DETECTIONS
        return (sys.maxsize, [sys.maxsize] * len(self.proposal_nums)) if is_crowded else super().caps(objects)

    def scored_labels(self) -> Sequence[int]:
        return [label for label, id in enumerate(self.cat_ids) if self._coco_api.cats[id].get('is_scored', True)]

    def results2json(self, results: list[dict], outfile_prefix: str) -> dict:
        self._written = super().results2json(results, outfile_prefix)
        return self._written

    def compute_metrics(self, results: list) -> dict[str, float]:
        scores = super().compute_metrics(results)
        if self.outfile_prefix:
            for path in set(self._written.values()):
                self._restore_ids(Path(path))
        return scores

    def _restore_ids(self, path: Path) -> None:
        images, categories = self._coco_api.imgs, self._coco_api.cats
        is_canonical = any('source_id' in image for image in images.values())
        if not is_canonical:
            return
        restored = []
        for found in json.loads(path.read_bytes()):
            category = categories[found['category_id']].get('source_id')
            if category is not None:  # a class that the user's file does not declare has no id to submit
                restored.append(found | dict(image_id=images[found['image_id']]['source_id'], category_id=category))
        write_whole(path, json.dumps(restored))
