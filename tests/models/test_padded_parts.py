"""The pieces of the padded path, each against the stock code that it restates."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import batch, close, objects, random_boxes
from mmdet.models import losses
from mmdet.models.task_modules import AnchorGenerator, DeltaXYWHBBoxCoder, MaxIoUAssigner, anchor_inside_flags
from mmdet.registry import MODELS
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks, PolygonMasks, mask_target
from mmengine import ConfigDict
from mmengine.structures import InstanceData

from mmdet_augfpn.models.fast import FastMaxIoUAssigner, FastRandomSampler
from mmdet_augfpn.models.fast.mask_task import MaskTask
from mmdet_augfpn.models.fast.roi_samples import sample_rois
from mmdet_augfpn.models.padded import PaddedBatch
from mmdet_augfpn.models.task_modules import YOLOv5CrossGridAssigner
from mmdet_augfpn.models.task_modules.anchor_grid import AnchorGrid
from mmdet_augfpn.models.task_modules.delta_coding import decode_deltas, encode_deltas
from mmdet_augfpn.models.task_modules.masked_losses import can_be_masked, masked_box_loss

DEVICE = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
ANCHORS = dict(scales=[2], ratios=[0.5, 1, 2], strides=[8, 16, 32])
BY_IOU = dict(pos_iou_thr=0.6, neg_iou_thr=(0.05, 0.3), min_pos_iou=0, ignore_iof_thr=0.5)


@pytest.mark.parametrize('options', [{}, dict(mean=[1, 2, 3], std=[4, 5, 6], bgr_to_rgb=True, pad_value=7)])
@pytest.mark.parametrize('shapes', [[(3, 32, 64)], [(3, 20, 64), (3, 33, 9)], [(1, 20, 9)] * 2])
def test_the_preprocessor(options, shapes):
    samples = batch([2, 0][: len(shapes)], crowds=1)[1]
    for sample in samples:
        sample.gt_instances.bboxes = HorizontalBoxes(sample.gt_instances.bboxes)
    data = dict(inputs=[torch.randint(256, shape, dtype=torch.uint8) for shape in shapes], data_samples=samples)
    results = []
    for kind in ('FastDetDataPreprocessor', 'DetDataPreprocessor'):
        settings = dict(options if shapes[0][0] == 3 else {}, type=kind, pad_size_divisor=32)
        done = MODELS.build(settings).to(DEVICE)(data, True)
        groups = [group for sample in done['data_samples'] for group in (sample.gt_instances, sample.ignored_instances)]
        shapes_told = [(sample.pad_shape, sample.batch_input_shape) for sample in done['data_samples']]
        results.append((done['inputs'], [(group.bboxes, group.labels) for group in groups], shapes_told))
    close(*results, 0)
    assert samples[0].pad_shape == (96, 128) and samples[0].gt_instances.labels.is_cpu


@pytest.mark.parametrize('rule', ['iou', 'own iou', 'cross-grid'])
@pytest.mark.parametrize('border, budget', [(-1, 10**6), (4, 600)])
def test_a_batch_is_assigned_as_its_images_are(rule, border, budget, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.ops.chunks.MAX_PAIRS', budget)
    ours = theirs = YOLOv5CrossGridAssigner(dict(ANCHORS, type='AnchorGenerator'))
    if rule != 'cross-grid':
        settings = BY_IOU | (
            dict(iou_calculator=dict(type='BboxOverlaps2D', dtype='fp32')) if rule == 'own iou' else {}
        )
        ours, theirs = FastMaxIoUAssigner(**settings), MaxIoUAssigner(**settings)
    generator, samples = AnchorGenerator(**ANCHORS), batch((9, 0, 30), crowds=2)[1]
    samples[0].ignored_instances = objects([])
    samples[2].set_metainfo(dict(img_shape=(60, 90), pad_shape=(64, 96)))
    samples[2].gt_instances.bboxes = random_boxes(30, 60, 90)
    samples[2].gt_instances.bboxes[0] = torch.tensor([86.0, 54, 100, 68])  # beyond this image's last cell
    sizes = [(96 // stride, 128 // stride) for stride in generator.base_sizes]
    grid = AnchorGrid.of(generator, [torch.zeros(3, 1, *size, device=DEVICE) for size in sizes])
    padded = PaddedBatch.of(samples, DEVICE)
    gt_inds = ours.assign_grid(grid, padded, grid.allowed(padded, border)).cpu()

    anchors = torch.cat(generator.grid_priors(sizes, device='cpu'))
    for actual, sample in zip(gt_inds, samples):
        in_own_padding = torch.cat(generator.valid_flags(sizes, sample.pad_shape, 'cpu'))
        inside = anchor_inside_flags(anchors, in_own_padding, sample.img_shape, border)
        expected = theirs.assign(InstanceData(priors=anchors[inside]), sample.gt_instances, sample.ignored_instances)
        assert torch.equal(actual[inside], expected.gt_inds) and (actual[~inside] == -1).all()


@pytest.mark.parametrize(
    'other', [dict(scales=[3]), dict(strides=[8, 16, 64], base_sizes=[8, 16, 32]), dict(ratios=[1])]
)
def test_a_head_with_other_anchors_than_its_assigner_is_refused(other):
    assigner = dict(type='YOLOv5CrossGridAssigner', prior_generator=dict(ANCHORS | other, type='AnchorGenerator'))
    sampler = dict(type='FastRandomSampler', num=8, pos_fraction=0.5, add_gt_as_proposals=False)
    train_cfg = ConfigDict(assigner=assigner, sampler=sampler, allowed_border=-1, pos_weight=-1)
    anchors = dict(ANCHORS, type='AnchorGenerator')
    head = MODELS.build(dict(type='FastRPNHead', in_channels=2, anchor_generator=anchors, train_cfg=train_cfg))
    with pytest.raises(ValueError, match='prior_generator'):
        head.loss([torch.zeros(1, 2, 96 // stride, 128 // stride) for stride in ANCHORS['strides']], batch((1,))[1])


@pytest.mark.parametrize('options', [dict(clip_border=False), dict(add_ctr_clamp=True, ctr_clamp=5)])
def test_box_coding(options):
    coder = DeltaXYWHBBoxCoder((0.1, 0, 0, -0.2), (0.5, 1, 2, 3), **options)
    priors, boxes, deltas = random_boxes(40), random_boxes(40), 2 * torch.randn(40, 4)
    close(encode_deltas(coder, priors, boxes), coder.encode(priors, boxes))
    (decoded,) = decode_deltas(coder, priors[None], deltas[None], torch.tensor([[50, 70]]))
    close(decoded, coder.decode(priors, deltas, max_shape=(50, 70)))


@pytest.mark.parametrize(
    'kind', ['L1', 'SmoothL1', 'BalancedL1', 'MSE', 'IoU', 'GIoU', 'DIoU', 'CIoU', 'EIoU', 'SIoU', 'BoundedIoU']
)
def test_a_masked_loss_is_that_of_the_positive_rows(kind):
    loss, positive = getattr(losses, f'{kind}Loss')(loss_weight=2), torch.arange(8) % 3 == 0
    predicted = random_boxes(8).requires_grad_()
    wanted = (predicted.detach() + torch.rand(8, 4)).masked_fill(~positive[:, None], torch.nan)
    ours, theirs = (
        masked_box_loss(loss, predicted, wanted, positive, 5),
        loss(predicted[positive], wanted[positive], avg_factor=5),
    )
    close(*((value, torch.autograd.grad(value, predicted)) for value in (ours, theirs)))
    assert can_be_masked(loss) and not can_be_masked(type(loss)(reduction='sum'))


@pytest.mark.parametrize('kind', ['bitmaps', 'soft', 'polygons'])
def test_mask_targets(kind, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.ops.chunks.MAX_PAIRS', 2500)  # two of the larger masks at a time
    samples, cfg = batch((5, 0, 3))[1], ConfigDict(mask_size=(6, 8), soft_mask_target=kind == 'soft')
    samples[2].gt_instances.masks = BitmapMasks(samples[2].gt_instances.masks.masks[:, :60, :90], 60, 90)
    for truth in (sample.gt_instances for sample in samples if kind == 'polygons'):
        truth.masks = PolygonMasks([[96 * np.random.rand(8)] for _ in range(len(truth))], 96, 128)
    proposals = torch.stack([random_boxes(30) * 1.2 - 10 for _ in samples]).to(DEVICE)
    choosing = FastMaxIoUAssigner(0.1, 0.1), FastRandomSampler(40, 0.5)
    chosen = sample_rois(*choosing, proposals, proposals[:, :, 0] > -8, PaddedBatch.of(samples, DEVICE))
    task = MaskTask.of(chosen, samples, cfg)

    rois, positive, owners = chosen.rois.cpu(), chosen.positive.cpu(), chosen.objects.cpu()
    of_image = [positive & (rois[:, 0] == image) for image in range(3)]
    masks = [sample.gt_instances.masks for sample in samples]
    expected = mask_target([rois[rows, 1:] for rows in of_image], [owners[rows] for rows in of_image], masks, cfg)
    assert len(expected) > 12
    close((task.targets.cpu(), task.rois.cpu()), (expected, rois[positive]))


def test_a_batchs_share_of_objects_that_fit_no_anchor_is_logged():
    samples, maps = batch((0, 0))[1], [torch.zeros(2, 1, 96 // s, 128 // s, device=DEVICE) for s in ANCHORS['strides']]
    samples[0].gt_instances = objects([[9, 9, 10, 10], [20, 20, 40, 40], [50, 20, 70, 40]])
    samples[1].gt_instances = objects([[20, 20, 50, 50]])
    grid, padded = AnchorGrid.of(AnchorGenerator(**ANCHORS), maps), PaddedBatch.of(samples, DEVICE)
    assigner = YOLOv5CrossGridAssigner(dict(ANCHORS, type='AnchorGenerator'))
    assigner.unmatched = Mock()
    assigner.assign_grid(grid, padded, grid.allowed(padded, -1))
    is_matched, count = assigner.unmatched.log.call_args.args
    assert (is_matched.tolist(), count) == ([False, True, True, True, False, False], 4)
