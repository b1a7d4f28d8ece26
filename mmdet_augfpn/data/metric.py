"""`CocoMetric` for the canonical form."""

import json
from pathlib import Path

from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS

from ..files import write_whole


@METRICS.register_module()
class SourceIdCocoMetric(CocoMetric):
    """Scores as `CocoMetric` does. The files at `outfile_prefix` carry the ids of the user's annotation file."""

    def results2json(self, results: list[dict], outfile_prefix: str) -> dict:
        self._written = super().results2json(results, outfile_prefix)
        return self._written

    def compute_metrics(self, results: list) -> dict[str, float]:
        scores = super().compute_metrics(results)
        images, categories = self._coco_api.imgs, self._coco_api.cats
        for path in set(self._written.values()) if self.outfile_prefix else ():
            found = [
                box | dict(image_id=images[box['image_id']].get('source_id', box['image_id']), category_id=category)
                for box in json.loads(Path(path).read_bytes())
                # a class that the user's file does not declare has no id to submit
                if (category := categories[box['category_id']].get('source_id')) is not None
            ]
            write_whole(path, json.dumps(found))
        return scores
