import json
from pathlib import Path

import numpy as np
import pytest
from mmdet.evaluation import CocoMetric
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scenes import CLASSES, scene, scored

from mmdet_augfpn.scoring import FastCocoMetric

BOTH = ['bbox', 'segm']
RECALLS = ['AR@100', 'AR@300', 'AR@1000', 'AR_s@1000', 'AR_m@1000', 'AR_l@1000']


@pytest.mark.parametrize('seed', range(6))
def test_the_curves_are_those_of_pycocotools(seed, here):
    metric, _ = scored(FastCocoMetric, *scene(seed), here, metric=BOTH, outfile_prefix='found')
    truth = COCO('truth.json')
    for ours in metric.evaluations:
        found = json.loads(Path(f'found.{ours.kind}.json').read_text())
        for one in found if ours.kind == 'segm' else ():
            del one['bbox']
        stock = COCOeval(truth, truth.loadRes(found), ours.kind)
        stock.params.maxDets = [100]
        stock.evaluate()
        stock.accumulate()
        precision, recall = (np.nan_to_num(values, nan=-1) for values in (ours.curves.precision, ours.curves.recall))
        assert np.array_equal(precision, stock.eval['precision'][..., 0].transpose(2, 3, 0, 1))
        assert np.array_equal(recall, stock.eval['recall'][..., 0].transpose(1, 2, 0))
    assert [one.kind for one in metric.evaluations] == BOTH and 0 < ours.figures['mAP'] < ours.figures['mAP_50'] < 1


@pytest.mark.parametrize(
    'most, options',
    [
        (400, dict(metric='bbox', classwise=True)),  # mAP counts 100 of a class in an image, and the others 1,000
        (40, dict(metric=['segm', 'proposal'], classwise=True)),
        (40, dict(proposal_nums=(100, 1, 5), metric_items=['mAP', *RECALLS])),
        (40, dict(iou_thrs=np.array([0.3, 0.75, 1.0]))),
        (40, dict(format_only=True, outfile_prefix='found')),
    ],
)
def test_the_figures_are_those_of_the_stock_metric(most, options, here):
    data = scene(7, images=3, most=most)
    ours, stock = (scored(kind, *data, here, **options)[1] for kind in (FastCocoMetric, CocoMetric))
    assert ours == pytest.approx(stock, nan_ok=True, abs=0)


def test_without_a_file_the_objects_come_with_the_samples(here):
    _, samples = scene(0)
    for sample in samples:
        found = sample['pred_instances']
        boxes, labels = found['bboxes'][:3].tolist(), found['labels'].tolist()
        sample['instances'] = [dict(bbox=box, bbox_label=label) for box, label in zip(boxes, labels)]
    ours, stock = (scored(kind, None, samples, here)[1] for kind in (FastCocoMetric, CocoMetric))
    assert ours == stock and ours['coco/bbox_mAP'] > 0


def test_no_detections_score_0_and_no_objects_minus_1(here):
    coco, samples = scene(0)
    assert set(scored(FastCocoMetric, coco, samples[2:3], here, metric=BOTH)[1].values()) == {0}
    assert set(scored(FastCocoMetric, coco | dict(annotations=[]), samples, here, metric=BOTH)[1].values()) == {-1}


def test_spare_outputs_of_a_head_are_left_out(here):
    coco, samples = scene(0)
    expected = scored(FastCocoMetric, coco, samples, here)[1]
    for sample in samples:
        labels = sample['pred_instances']['labels']
        labels[labels == 3] = 70
    metric, scores = scored(FastCocoMetric, coco, samples, here)
    assert scores == expected and metric.evaluations[0].found.labels.max() == 2


def test_what_cannot_be_scored_is_named(here):
    coco, samples = scene(0)
    with pytest.raises(ValueError, match='has no image'):
        scored(FastCocoMetric, coco | dict(images=coco['images'][1:]), samples, here)
    with pytest.raises(ValueError, match=r"lacks the categories \['B', 'C'\]"):
        scored(FastCocoMetric, coco, samples, here, classes=('a', 'B', 'C', CLASSES[3]))
    with pytest.raises(ValueError, match='metric_items has AP'):
        scored(FastCocoMetric, coco, samples, here, metric_items=['AP'])
    del samples[0]['pred_instances']['masks']
    with pytest.raises(ValueError, match='gives no masks'):
        scored(FastCocoMetric, coco, samples, here, metric='segm')
