"""Each faster module against the stock one."""

import pytest
import torch
from helpers import FASTER, batch, build, close, objects, random_boxes, tiny, total
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner, RandomSampler
from mmdet.registry import MODELS
from mmengine.structures import InstanceData

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.swap import swap_with_report
from mmdet_augfpn.models.fast import FastMaxIoUAssigner, FastRandomSampler

ANCHORS = dict(type='AnchorGenerator', scales=[3], ratios=[0.5, 1.0, 2.0], strides=[4, 8, 16, 32, 64])


def gradients(loss, module, *inputs):
    return torch.autograd.grad(loss, [*inputs, *(p for p in module.parameters() if p.requires_grad)])


@pytest.mark.parametrize(
    'cfg',
    [
        dict(type='ResNet', depth=18, base_channels=8, frozen_stages=1),
        dict(
            type='ResNet', depth=50, base_channels=4, deep_stem=True, avg_down=True, style='caffe', out_indices=(1, 3)
        ),
        dict(type='ResNet', depth=18, base_channels=8, norm_eval=False),
        dict(type='ResNet', depth=18, base_channels=8, norm_cfg=dict(type='GN', num_groups=2)),
        dict(type='ResNeXt', depth=50, base_channels=8, groups=2, base_width=4),
        dict(type='MobileNetV2', widen_factor=0.25, norm_eval=True, frozen_stages=1),
        dict(type='MobileNetV2', widen_factor=0.25, act_cfg=dict(type='LeakyReLU')),
    ],
)
def test_backbones(cfg):
    stock, fast = MODELS.build(cfg).double(), MODELS.build(cfg | dict(type=f'Fast{cfg["type"]}')).double()
    for norm in (m for m in stock.modules() if isinstance(m, torch.nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 1.5)
    fast.load_state_dict(stock.state_dict())
    stock.train(), fast.train()
    x = torch.randn(2, 3, 40, 56).double()
    ours, theirs = fast(x), stock(x)
    close(ours, theirs, 1e-8)
    close(gradients(sum(o.sin().sum() for o in ours), fast), gradients(sum(o.sin().sum() for o in theirs), stock), 1e-6)
    close(fast.state_dict(), stock.state_dict(), 1e-8)


@pytest.mark.parametrize(
    'options',
    [
        dict(pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3),
        dict(pos_iou_thr=0.5, neg_iou_thr=0.4, min_pos_iou=0, ignore_iof_thr=0.5),
        dict(pos_iou_thr=0.5, neg_iou_thr=(0.1, 0.4), gt_max_assign_all=False),
        dict(pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False, ignore_iof_thr=0.3),
        dict(pos_iou_thr=0.5, neg_iou_thr=0.5, ignore_iof_thr=0.3, ignore_wrt_candidates=False),
    ],
)
@pytest.mark.parametrize('budget', [300, 1000, 10**6])  # one object at a time, three, and all
def test_assigner(options, budget, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.ops.chunks.MAX_PAIRS', budget)
    for count in [0, 1, 1, 5, 5, 40, 40]:
        boxes = random_boxes(count).div(8).round() * 8  # a coarse grid gives ties
        given = (InstanceData(priors=random_boxes(300).div(8).round() * 8), objects(boxes, torch.randint(5, (count,))))
        crowds = objects(random_boxes(2))
        ours, theirs = (
            FastMaxIoUAssigner(**options).assign(*given, crowds),
            MaxIoUAssigner(**options).assign(*given, crowds),
        )
        close([ours.gt_inds, ours.labels, ours.max_overlaps], [theirs.gt_inds, theirs.labels, theirs.max_overlaps], 0)


@pytest.mark.parametrize(
    'positives, negatives, bound', [(9, 20, -1), (1, 20, -1), (0, 20, 3), (9, 2, -1), (2, 20, 1.5), (0, 0, -1)]
)
def test_sampler_draws_from_the_stock_distribution(positives, negatives, bound):
    gt_inds = torch.tensor([1] * positives + [0] * negatives + [-1] * 3)
    gt_inds = gt_inds[torch.randperm(len(gt_inds))]
    priors, truth = InstanceData(priors=random_boxes(len(gt_inds))), objects(random_boxes(int(positives > 0)))
    results = []
    for kind in (FastRandomSampler, RandomSampler):
        sampler, sizes, picks = kind(num=12, pos_fraction=0.25, neg_pos_ub=bound), set(), []
        for _ in range(400):
            sample = sampler.sample(AssignResult(len(truth), gt_inds, gt_inds.float(), gt_inds - 1), priors, truth)
            sizes.add((len(sample.pos_inds), len(sample.neg_inds), sample.avg_factor))
            assert torch.equal(sample.pos_is_gt.bool(), sample.pos_inds < len(truth))
            picks += [sample.pos_inds, sample.neg_inds + 50]
        results.append((sizes, torch.cat(picks).bincount(minlength=100) / 400))
    (sizes, rates), (stock_sizes, stock_rates) = results
    assert sizes == stock_sizes and torch.equal(rates > 0, stock_rates > 0)
    assert (rates - stock_rates).abs().max() < 0.15  # 4.2 standard errors


def rpn_pair(head=None, **train_cfg):
    cfg = tiny(FASTER)
    cfg.model.rpn_head.update(head or {})
    cfg.model.rpn_head.anchor_generator.scales = [3]
    cfg.model.train_cfg.rpn.assigner.ignore_iof_thr = 0.5
    cfg.merge_from_dict({'model.train_cfg.rpn': train_cfg})
    stock, fast = build(cfg).rpn_head, build(swap_in_augfpn(cfg, ['fast'])).rpn_head
    assert type(fast).__name__ == 'FastRPNHead'
    for parameter in stock.parameters():
        parameter.data.normal_(0, 0.05)
    fast.load_state_dict(stock.state_dict())
    return (stock, fast, [torch.randn(3, 32, -(-96 // s), 128 // s, requires_grad=True) for s in (4, 8, 16, 32, 64)])


@pytest.mark.parametrize(
    'head, train_cfg',
    [
        ({}, {}),
        ({}, dict(allowed_border=0, pos_weight=2)),
        (
            {},
            dict(
                allowed_border=0, assigner=dict(_delete_=True, type='YOLOv5CrossGridAssigner', prior_generator=ANCHORS)
            ),
        ),
        (dict(reg_decoded_bbox=True, loss_bbox=dict(type='GIoULoss')), {}),
    ],
)
def test_rpn_has_the_stock_losses_and_gradients_given_the_same_samples(head, train_cfg):
    stock, fast, x = rpn_pair(head, **train_cfg)
    _, samples = batch((6, 0, 2), crowds=1)
    samples[2].set_metainfo(dict(pad_shape=(64, 96), img_shape=(60, 90)))
    for sample in samples:
        sample.gt_instances.labels.zero_()

    def draw(gt_inds):  # both take the first candidates of each kind
        positive, negative = gt_inds > 0, gt_inds == 0
        positive &= positive.cumsum(1) <= 8
        negative &= negative.cumsum(1) <= 16 - positive.sum(1, keepdim=True)
        index = (positive | negative).float().topk(20).indices
        return index, positive.gather(1, index), negative.gather(1, index)

    fast.sampler.draw, stock.sampler.random_choice = draw, lambda gallery, num: gallery[:num]
    ours, theirs = fast.loss(x, samples), stock.loss(x, samples)
    close(ours, {name: sum(levels) for name, levels in theirs.items()}, 1e-5)
    close(gradients(total(ours), fast, *x), gradients(total(theirs), stock, *x), 1e-5)


@pytest.mark.parametrize('rescale', [False, True])
def test_rpn_has_the_stock_proposals(rescale):
    stock, fast, x = rpn_pair()
    _, samples = batch((1, 1, 1))
    samples[1].set_metainfo(dict(img_shape=(50, 70), scale_factor=(0.5, 0.7)))
    for head in (stock, fast):
        head.test_cfg.update(nms_pre=900, max_per_img=300, min_bbox_size=4)
    for ours, theirs in zip(fast.predict(x, samples, rescale), stock.predict(x, samples, rescale)):
        # Equal scores come in either order.
        close(*(dict(found[found.bboxes.sum(1).argsort()].items()) for found in (ours, theirs)))


def test_rpn_loss_never_waits_for_the_device():
    """Meta tensors have no values, so reading one on the host would raise."""
    _, fast, x = rpn_pair()
    samples = [sample.to('meta') for sample in batch((3, 0, 1), crowds=1)[1]]
    assert set(fast.to('meta').loss([level.to('meta') for level in x], samples)) == {'loss_rpn_cls', 'loss_rpn_bbox'}


@pytest.mark.parametrize('count', [0, 1, 9])
def test_box_head(count):
    cfg = dict(type='Shared2FCBBoxHead', in_channels=8, fc_out_channels=16, num_classes=3)
    stock, fast = MODELS.build(cfg), MODELS.build(cfg | dict(type='FastShared2FCBBoxHead'))
    fast.load_state_dict(stock.state_dict())
    x = torch.randn(count, 8, 7, 7, requires_grad=True)
    ours, theirs = torch.cat(fast(x), 1), torch.cat(stock(x), 1)
    close(ours, theirs, 1e-5)
    close(gradients(ours.sin().sum(), fast, x), gradients(theirs.sin().sum(), stock, x), 1e-5)


@pytest.mark.parametrize(
    'key, value',
    [
        ('rpn_head.num_convs', 2),
        ('rpn_head.loss_cls', dict(type='FocalLoss')),
        ('rpn_head.bbox_coder', dict(type='LegacyDeltaXYWHBBoxCoder')),
        ('train_cfg.rpn.sampler', dict(_delete_=True, type='PseudoSampler')),
    ],
)
def test_an_rpn_setting_without_a_shortcut_runs_the_stock_code_and_is_not_swapped(key, value):
    cfg = load_config(tiny(FASTER), {'model.train_cfg.rpn.sampler.type': 'FastRandomSampler'})
    cfg.merge_from_dict({f'model.{key}': value})
    swapped, report = swap_with_report(cfg, ['fast'])
    assert swapped.model.rpn_head.type == 'RPNHead' and key.rpartition('.')[2] in str(report.left)

    stock, fast = build(cfg).rpn_head, build(load_config(cfg, {'model.rpn_head.type': 'FastRPNHead'})).rpn_head
    fast.load_state_dict(stock.state_dict())
    x, samples, results = [torch.randn(1, 32, 64 // s, 128 // s) for s in ANCHORS['strides']], batch((0,))[1], []
    for head in (stock, fast):
        torch.manual_seed(0)
        losses, [proposals] = head.loss_and_predict(x, samples)
        results.append((losses, proposals.bboxes))
    close(*results, 0)


def test_sampler_marks_no_proposal_as_an_object_unless_it_added_them():
    sampler, assigned = FastRandomSampler(4, 1, add_gt_as_proposals=False), torch.ones(2).long()
    result = AssignResult(1, assigned, assigned.float(), assigned)
    sample = sampler.sample(result, InstanceData(priors=random_boxes(2)), objects(random_boxes(1)))
    assert sample.pos_is_gt.tolist() == [0, 0]
