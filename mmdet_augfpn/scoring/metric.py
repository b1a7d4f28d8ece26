"""`CocoMetric` without its JSON files and its loops."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS
from mmengine import MMLogger

from ..tables import markdown_table
from .coco import detections_of, objects_of
from .evaluation import Evaluation
from .instances import Objects
from .precision import COCO_DETECTIONS, Curves, mean_over_classes, precision_curves

AP_SETTINGS: dict[str, dict[str, Any]] = {
    'mAP': {},
    'mAP_50': dict(iou=0.5),
    'mAP_75': dict(iou=0.75),
    **{f'mAP_{size}': dict(size=size) for size in 'sml'},
}
FOR_THE_LOG = dict(is_detail=True)
"""The `extra` of a log record that a command keeps off the terminal."""


@METRICS.register_module()
class FastCocoMetric(CocoMetric):
    """Has the arguments and the figures of `CocoMetric`, but gives 0 where nothing was detected, and not nothing.

    Attributes:
        evaluations: The latest of boxes and of masks, in that order. Only rank 0 has them.
    """

    metrics: list[str]
    cat_ids: list
    img_ids: list
    _coco_api: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.evaluations: list[Evaluation] = []

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        start = len(self.results)
        super().process(data_batch, data_samples)
        for (_, result), sample in zip(self.results[start:], data_samples):
            result['img_path'] = sample.get('img_path')

    def compute_metrics(self, results: list) -> dict[str, float]:
        truths, found = zip(*results)
        self._index(truths)
        asked = self.metrics
        kinds = [kind for kind in ('bbox', 'segm') if kind in asked and not self.format_only]
        scores = {}
        if self.outfile_prefix or len(kinds) < len(asked):  # the files and the proposals' recall
            self.metrics = [kind for kind in asked if kind not in kinds]
            try:
                scores = super().compute_metrics(results)
            finally:
                self.metrics = asked
        self.evaluations = []
        for kind in kinds:
            scores |= self._score(kind, found)
        return scores

    def caps(self, objects: Objects) -> tuple[int, Sequence[int]]:
        """On the detections of a class in an image: the cap of mAP, and those of recall. Other APs have the last."""
        return min(COCO_DETECTIONS, max(self.proposal_nums)), sorted(self.proposal_nums)

    def scored_labels(self) -> Sequence[int]:
        """A head may have more outputs than there are classes."""
        return range(len(self.cat_ids))

    def _index(self, truths: Sequence[dict]) -> None:
        if self._coco_api is None:
            with tempfile.TemporaryDirectory() as folder:
                self._coco_api = COCO(self.gt_to_coco_json(truths, self.outfile_prefix or f'{folder}/truth'))
        if self.cat_ids is None:
            self.cat_ids = self._coco_api.get_cat_ids(cat_names=self.dataset_meta['classes'])
        if self.img_ids is None:
            self.img_ids = self._coco_api.get_img_ids()

    def _score(self, kind: str, results: Sequence[dict]) -> dict[str, float]:
        image_ids, classes = sorted(self.img_ids), [str(self._coco_api.cats[id]['name']) for id in self.cat_ids]
        objects = objects_of(self._coco_api, image_ids, self.cat_ids, masks=kind == 'segm')
        found = detections_of(results, image_ids, masks=kind == 'segm')
        self._refuse_shifted_labels(classes, found.labels)
        found = found[np.isin(found.labels, self.scored_labels())]
        headline, caps = self.caps(objects)
        curves = precision_curves(found, objects, len(classes), self.iou_thrs, [headline, *caps])
        figures = _figures(curves[headline], [curves[cap] for cap in caps])
        files = {one['img_id']: one.get('img_path') for one in results}
        paths = [files.get(image_id) for image_id in image_ids]
        self.evaluations.append(Evaluation(kind, classes, paths, found, objects, figures, curves[headline]))

        if unknown := set(self.metric_items or ()) - figures.keys():
            raise ValueError(f'metric_items has {", ".join(sorted(unknown))}. Choose among {", ".join(figures)}.')
        _log(kind, figures, classes if self.classwise else (), curves[caps[-1]])
        class_aps = zip(classes, curves[caps[-1]].class_aps().tolist()) if self.classwise else ()
        scores = {f'{name}_precision': value for name, value in class_aps}
        scores |= {f'{kind}_{name}': figures[name] for name in self.metric_items or AP_SETTINGS}
        return {name: float(np.round(value, 3)) for name, value in scores.items()}

    def _refuse_shifted_labels(self, classes: list[str], labels: np.ndarray) -> None:
        names = self.dataset_meta['classes']
        missing = [name for name in ([names] if isinstance(names, str) else names) if name not in classes]
        if missing and (labels >= len(classes)).any():
            raise ValueError(f"The evaluator's ann_file lacks the categories {missing!s:.200} of metainfo.classes.")


def _figures(headline: Curves, by_cap: list[Curves]) -> dict[str, float]:
    """MMDetection names the recalls after its default caps, whatever they are."""
    widest = by_cap[-1]
    figures = {name: widest.class_aps(**setting) for name, setting in AP_SETTINGS.items()}
    figures['mAP'] = headline.class_aps()
    figures |= {f'AR@{name}': curves.class_recalls() for name, curves in zip((100, 300, 1000), by_cap)}
    figures |= {f'AR_{size}@1000': widest.class_recalls(size) for size in 'sml'}
    return {name: mean_over_classes(values) for name, values in figures.items()}


def _log(kind: str, figures: dict[str, float], classes: Sequence[str], curves: Curves) -> None:
    lines = [f'{kind}: ' + '  '.join(f'{name} {value:.3f}' for name, value in figures.items())]
    if classes:
        columns = [curves.class_aps(**setting) for setting in AP_SETTINGS.values()]
        rows = [[name, *(f'{value:.3f}' for value in values)] for name, *values in zip(classes, *columns)]
        lines.append('\n' + markdown_table(['category', *AP_SETTINGS], rows))
    lines.append(f'{kind}_mAP_copypaste: ' + ' '.join(f'{figures[name]:.3f}' for name in AP_SETTINGS))
    for line in lines:
        MMLogger.get_current_instance().info(line, extra=FOR_THE_LOG)
