"""`CocoMetric` for a user's folder."""

import json
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS
from mmengine import print_log

from ..files import write_whole
from .cache import is_cached
from .crowded_scoring import AP_NAMES, CrowdedEval, is_crowded
from .image_reader import STOCK_LOADING
from .stored import current_copy, follow_released_copy, is_released_copy


@METRICS.register_module()
class SourceIdCocoMetric(CocoMetric):
    """Scores as `CocoMetric` does, but counts every detection if some image has more than 100 objects.

    The files at `outfile_prefix` carry the ids of the user's annotation file.

    Args:
        source: As for `FolderDataset`. The folder is read when `dataset_meta` gives the classes.
        loading: The first step of the data set's pipeline.
    """

    metrics: list[str]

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

    def results2json(self, results: list[dict], outfile_prefix: str) -> dict:
        self._written = super().results2json(results, outfile_prefix)
        return self._written

    def compute_metrics(self, results: list) -> dict[str, float]:
        asked = self.metrics
        crowded = not self.format_only and self._coco_api is not None and is_crowded(self._coco_api)
        uncapped = [kind for kind in asked if crowded and kind in ('bbox', 'segm')]
        self.metrics = [kind for kind in asked if kind not in uncapped]
        try:
            scores = super().compute_metrics(results)
        finally:
            self.metrics = asked
        if self.outfile_prefix:
            for path in set(self._written.values()):
                self._restore_ids(Path(path))
        if uncapped:
            with tempfile.TemporaryDirectory() as folder:
                files = super().results2json([found for _, found in results], f'{folder}/results')
                for kind in uncapped:
                    scores |= self._score_all(kind, json.loads(Path(files[kind]).read_bytes()))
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

    def _score_all(self, kind: str, found: list[dict]) -> dict[str, float]:
        """Under the names that `CocoMetric` gives."""
        if not found:
            return {}
        if kind == 'segm':  # or pycocotools takes a detection's size from its box
            found = [{key: value for key, value in one.items() if key != 'bbox'} for one in found]
        evaluation = CrowdedEval(self._coco_api, self._coco_api.loadRes(found), kind)
        evaluation.params.catIds, evaluation.params.imgIds = self.cat_ids, self.img_ids
        evaluation.params.iouThrs, evaluation.params.maxDets = self.iou_thrs, [len(found)]
        evaluation.evaluate()
        evaluation.accumulate()
        overall = evaluation.average_precisions()
        figures = ' '.join(f'{value:.3f}' for value in overall.values())
        print_log(f'The images are crowded, so every detection counts. {kind}_mAP_copypaste: {figures}', 'current')
        scores = {}
        for place, category in enumerate(evaluation.params.catIds if self.classwise else ()):
            value = evaluation.average_precisions(place)['mAP']
            scores[f'{self._coco_api.cats[category]["name"]}_precision'] = round(value, 3) if value >= 0 else math.nan
        names = [name for name in self.metric_items or AP_NAMES if name in overall]
        return scores | {f'{kind}_{name}': round(overall[name], 3) for name in names}
