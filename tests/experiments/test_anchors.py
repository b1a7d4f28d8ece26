import pytest
import torch
from exports import both, each, export, first, small_config
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config import load_config
from mmdet_augfpn.experiments import anchor_rules
from mmdet_augfpn.experiments.anchor_fitting import fit_anchors, side_fit
from mmdet_augfpn.experiments.anchors import anchor_report

ANCHORS = dict(type='YOLOAnchorGenerator', strides=[8, 16], base_sizes=[[(16, 12), (14, 28)], [(40, 24), (36, 44)]])


@pytest.mark.parametrize('sizes', [[[20, 30]], [[1, 1]] * 5, [[20, 30], [20, 30], [200, 90]]])
def test_few_distinct_sizes_still_give_distinct_anchors(sizes):
    anchors = fit_anchors(torch.tensor(sizes).float(), 15)
    assert len(set(anchors)) == len(anchors) == 15 and {tuple(size) for size in sizes} <= set(anchors)


def test_finds_planted_clusters():
    centres = torch.tensor([[12.0, 20], [90, 40], [150, 300]])
    sizes = centres.repeat(200, 1) * (0.05 * torch.randn(600, 2)).exp()
    assert torch.allclose(torch.tensor(fit_anchors(sizes, 3)).float(), centres, rtol=0.05)


def test_rare_sizes_are_not_neglected():
    common = torch.tensor([[20.0, 20], [40, 40], [80, 80]]).repeat(330, 1) * (0.3 * torch.randn(990, 2)).exp()
    rare = torch.tensor([[400.0, 20]]).repeat(15, 1)
    assert side_fit(rare, torch.tensor(fit_anchors(torch.cat([common, rare]), 3))).min() > 1 / 4


@pytest.mark.parametrize('kind', ['MaxIoUAssigner', 'GridAssigner'])
def test_the_iou_rule_counts_the_positives_of_the_stock_assigner(kind, monkeypatch):
    monkeypatch.setattr(anchor_rules, 'CHUNK', 7)
    corners = 40 * torch.rand(20, 2)
    boxes = torch.cat([corners, corners + 8 + 40 * torch.rand(20, 2)], dim=1)
    assigner = dict(type=kind, pos_iou_thr=0.45, neg_iou_thr=0.3, min_pos_iou=2)
    fit = anchor_rules.IouRule(assigner).fit(ANCHORS, boxes, side=96)
    levels = TASK_UTILS.build(ANCHORS).grid_priors([(12, 12), (6, 6)], device='cpu')
    for box, best, positives in zip(boxes, *fit):
        results = []
        for priors, stride in zip(levels, (8, 16)):
            own_cell = ((priors[:, :2] + priors[:, 2:]) / 2 // stride == (box[:2] + box[2:]) / 2 // stride).all(1)
            truth = InstanceData(bboxes=box[None], labels=torch.zeros(1).long())
            results.append(
                TASK_UTILS.build(assigner).assign(InstanceData(priors=priors, responsible_flags=own_cell), truth)
            )
        assert positives.tolist() == [int((result.gt_inds > 0).sum()) for result in results]
        assert best == pytest.approx(max(float(result.max_overlaps.max()) for result in results), abs=1e-5)
    assert fit.positives.sum() > 10


@pytest.mark.parametrize(
    'assigner, rule, row',
    [
        (dict(type='MaxIoUAssigner', pos_iou_thr=0.99), 'MaxIoUAssigner: an IoU of 0.99', 'current     100.0%'),
        (dict(type='YOLOv5CrossGridAssigner', ratio_thr=99, num_cells=1), 'cross-grid', '2.00 + 2.00 = 4.00'),
    ],
)
def test_the_report_on_lvis_records_follows_the_configs_rule(assigner, rule, row, tmp_path):
    lvis = each('images', coco_url=lambda r: f'http://localhost/{r["file_name"]}', file_name=None)
    export(tmp_path, both(lvis, each('annotations', iscrowd=None), first('images', width=192, height=128)))
    cfg = small_config(dict(type='Resize', scale=(48, 48), keep_ratio=True))
    coarse_first = dict(ANCHORS, strides=[16, 8], base_sizes=ANCHORS['base_sizes'][::-1])
    cfg.model.update(bbox_head=dict(anchor_generator=coarse_first), train_cfg=dict(assigner=assigner))
    report = anchor_report(use_dataset(cfg, tmp_path, need_images=False), tmp_path / 'plot.png')
    assert report.findings.startswith('4 objects, in images of up to 48 pixels')
    assert rule in report.findings and row in report.findings
    exec(report.config_lines(), written := {})
    assert report.applied_to(cfg).model == load_config(cfg, dict(model=written['model'])).model
    assert ('train_cfg' in written['model']) == ('CrossGrid' in assigner['type'])
    # The first image shrinks to a quarter, and the others to a half.
    assert written['anchors']['base_sizes'] == [[(19, 15), (22, 18)], [(pytest.approx(7.5, abs=0.5), 5), (10, 7)]]
    assert (tmp_path / 'plot.png').exists()


def test_a_model_without_anchors_is_refused(tmp_path):
    with pytest.raises(ValueError, match='no anchor_generator'):
        anchor_report(small_config(), tmp_path / 'plot.png')


def test_a_single_size_is_spread_both_ways():
    assert fit_anchors(torch.tensor([[120.0, 60]]), 4) == [(83, 42), (100, 50), (120, 60), (144, 72)]


def test_a_sliver_counts_as_one_pixel():
    assert fit_anchors(torch.tensor([[0.2, 50]]), 1) == [(1, 50)]


def test_every_level_gets_as_many_anchors_as_the_richest_had(tmp_path, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.experiments.anchors.plot_anchors', lambda *_: None)
    uneven = dict(
        type='SSDAnchorGenerator', strides=[8, 16], ratios=[[2], [2, 3]], min_sizes=[9, 20], max_sizes=[20, 40]
    )
    cfg = small_config()
    cfg.model.update(bbox_head=dict(anchor_generator=uneven), train_cfg=dict(assigner=dict(type='ATSSAssigner')))
    report = anchor_report(use_dataset(cfg, export(tmp_path)), tmp_path / 'plot.png')
    assert list(map(len, report.fitted['base_sizes'])) == [6, 6] and 'ATSSAssigner has no fixed' in report.findings
