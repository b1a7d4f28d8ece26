"""The padded path of the two-stage detectors against the stock detectors."""

import io
from copy import deepcopy

import onnx
import onnxruntime
import pytest
import torch
from helpers import CASCADE, FASTER, MASK, batch, build, close, tiny, total
from mmdet.models import StandardRoIHead
from mmdet.registry import MODELS

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config

TRACER = dict(dynamo=False) if torch.__version__ >= '2.5' else {}
DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
BOX_HEAD, RCNN = 'roi_head.bbox_head', 'train_cfg.rcnn'


def pair(name, options, parts=()):
    """A detector that runs the stock code and one that runs ours, with the same weights, which tell RoIs apart."""
    cfg = load_config(tiny(name), {f'model.{key}': value for key, value in options.items()})
    stock, fast = build(swap_in_augfpn(cfg, parts)), build(swap_in_augfpn(cfg, [*parts, 'fast']))
    for key, weight in stock.named_parameters():
        if key.endswith('weight') and any(layer in key for layer in ('rpn_', 'fc_cls', 'fc_reg', 'conv_logits')):
            weight.data.normal_(0, 0.02)
    fast.load_state_dict(stock.state_dict())
    return stock, fast.to(DEVICE)


def uneven_batch(counts=(5, 0, 2)):
    images, samples = batch(counts, crowds=1, height=64, width=96)
    samples[-1].set_metainfo(
        dict(img_shape=(50, 60), pad_shape=(64, 64), ori_shape=(100, 80), scale_factor=(0.75, 0.5))
    )
    return images, samples


def on_device(images, samples):
    return images.to(DEVICE), [sample.to(DEVICE) for sample in samples]


def take_the_first_candidates(stock, fast):
    """Has both detectors draw the same samples: the first of each kind."""

    def samplers(model):
        stages = model.roi_head.bbox_sampler
        return [model.rpn_head.sampler, *(stages if isinstance(stages, list) else [stages])]

    for theirs, ours in zip(samplers(stock), samplers(fast)):

        def draw(gt_inds, sampler=ours):
            positive, negative = gt_inds > 0, gt_inds == 0
            positive &= positive.cumsum(1) <= int(sampler.num * sampler.pos_fraction)
            negative &= negative.cumsum(1) <= sampler.num - positive.sum(1, keepdim=True)
            index = (2 * positive + negative).argsort(dim=1, descending=True, stable=True)[:, : sampler.num]
            return index, positive.gather(1, index), negative.gather(1, index)

        ours.draw, theirs.random_choice = draw, lambda gallery, num: gallery[:num]


def losses_and_gradients(model, images, samples):
    losses = model.loss(images, deepcopy(samples))
    weights = [weight for name, weight in model.named_parameters() if not name.startswith('backbone')]
    gradients = [gradient.cpu() for gradient in torch.autograd.grad(total(losses), weights)]
    return {name: total(dict(loss=loss)).cpu() for name, loss in losses.items()}, gradients


def by_iou(kind):
    return {f'{BOX_HEAD}.reg_decoded_bbox': True, f'{BOX_HEAD}.loss_bbox': dict(type=kind, loss_weight=3)}


WITH_NORMS = dict(type='Shared4Conv1FCBBoxHead', conv_out_channels=8, norm_cfg=dict(type='BN'), reg_class_agnostic=True)
TRAINING = {
    'crowds, weights': (
        FASTER,
        {f'{RCNN}.assigner.ignore_iof_thr': 0.3, f'{RCNN}.pos_weight': 2, 'rpn_head.loss_cls.loss_weight': 0.7}
        | {f'{BOX_HEAD}.loss_cls': dict(loss_weight=0.5, class_weight=[1, 2, 3, 0.5])}
        | {f'{BOX_HEAD}.bbox_coder': dict(target_means=[0.1, 0, -0.1, 0.2])},
        ['rfa', 'srs', 'cs'],
    ),
    'CIoU, padding': (FASTER, by_iou('CIoULoss') | {f'{RCNN}.sampler.num': 64}, ['cs']),
    'norms, padding': (FASTER, {BOX_HEAD: WITH_NORMS, f'{RCNN}.sampler.num': 64}, []),
    'own auxiliary loss': (
        FASTER,
        {'roi_head.type': 'ConsistentSupervisionRoIHead', f'{RCNN}.sampler.num': 64}
        | {'roi_head.aux_bbox_head': dict(loss_cls=dict(type='SeesawLoss', num_classes=3))},
        ['rfa'],
    ),
    'masks': (MASK, {f'{RCNN}.assigner.pos_iou_thr': 0.2, f'{RCNN}.assigner.neg_iou_thr': 0.2}, ['srs', 'cs']),
    'cascade': (CASCADE, {'train_cfg.rpn_proposal.max_per_img': 40, 'roi_head.stage_loss_weights': [2, 1, 3]}, ['cs']),
}


@pytest.mark.parametrize('case', TRAINING)
def test_losses_and_gradients_are_the_stock_ones_on_the_same_samples(case, monkeypatch):
    (stock, fast), (images, samples) = pair(*TRAINING[case]), uneven_batch()
    take_the_first_candidates(stock, fast)
    expected = losses_and_gradients(stock, images, samples)
    monkeypatch.setattr('mmdet.models.TwoStageDetector.loss', None)
    close(losses_and_gradients(fast, *on_device(images, samples)), expected, 2e-4)


ONE_LEVEL = 'roi_head.mask_roi_extractor.featmap_strides'
DETECTING = {
    'faster': (FASTER, {'test_cfg.rcnn.score_thr': 0.0, 'test_cfg.rpn.min_bbox_size': 40}, []),
    'agnostic': (FASTER, {f'{BOX_HEAD}.reg_class_agnostic': True, 'test_cfg.rcnn.nms.class_agnostic': True}, ['srs']),
    'masks': (MASK, {'test_cfg.rcnn.score_thr': 0.25}, ['rfa', 'srs']),
    'one level, one mask': (MASK, {'roi_head.mask_head.class_agnostic': True, ONE_LEVEL: [4]}, []),
    'nothing': (MASK, {'test_cfg.rpn.min_bbox_size': 1000}, []),
    'cascade': (CASCADE, {'test_cfg.rcnn.max_per_img': 5}, []),
}


@pytest.mark.parametrize('case', DETECTING)
@torch.no_grad()
def test_detections_are_the_stock_ones(case, monkeypatch):
    (stock, fast), (images, samples) = (model.eval() for model in pair(*DETECTING[case])), uneven_batch((0, 0))
    rescale = case != 'agnostic'
    expected = [sample.pred_instances for sample in stock.predict(images, deepcopy(samples), rescale)]
    assert all(map(len, expected)) == (case != 'nothing')
    monkeypatch.setattr('mmdet.models.TwoStageDetector.predict', None)
    for sample, theirs in zip(fast.predict(*on_device(images, samples), rescale), expected):
        ours = sample.pred_instances.cpu()
        if 'masks' in theirs:
            assert ours.masks.shape == theirs.masks.shape
            assert (ours.pop('masks') != theirs.pop('masks')).sum() <= len(theirs)  # probabilities of almost 1/2
        close(dict(ours.items()), dict(theirs.items()), 1e-3)


@pytest.mark.parametrize('change', ['hook', 'subclass', 'method', 'soft NMS'])
@torch.no_grad()
def test_what_the_padded_path_would_skip_gets_the_stock_code(change, monkeypatch):
    model, calls = pair(FASTER, {})[1].cpu(), []
    head = model.roi_head
    if change == 'hook':
        head.bbox_head.register_forward_hook(lambda *_: None)
    elif change == 'subclass':
        head.__class__ = type('Mine', (type(head),), {})
    elif change == 'method':
        head.bbox_head.regress_by_class = lambda *_: None
    else:
        head.test_cfg.nms.type = 'soft_nms'
    monkeypatch.setattr(StandardRoIHead, 'loss', lambda *_: calls.append('loss') or {})
    monkeypatch.setattr(StandardRoIHead, 'predict_bbox', lambda *_, **__: calls.append('predict') or [])
    images, samples = batch((1,), height=32, width=32)
    model.loss(images, samples), model.eval().predict(images, samples)
    assert calls == (['predict'] if change == 'soft NMS' else ['loss', 'predict'])
    if change != 'hook':
        with pytest.raises(ValueError, match=r'With this roi_head\.(type|bbox_head|nms)'):
            model.detect_padded(images, torch.tensor([[32, 32]]))


def test_a_stock_detector_around_our_heads_gives_the_same_and_so_does_parse_losses():
    (stock, fast), data = pair(FASTER, {}), on_device(*uneven_batch())
    results = []
    for kind in type(fast), type(stock):
        torch.manual_seed(0)
        loss, logged = kind.parse_losses(fast, kind.loss(fast.train(), *deepcopy(data)))
        found = kind.predict(fast.eval(), *deepcopy(data))
        results.append((loss, dict(logged), [dict(sample.pred_instances.items()) for sample in found]))
    close(*results)


class Detect(torch.nn.Module):
    def __init__(self, detector):
        super().__init__()
        self.detector = detector

    def forward(self, images, image_sizes):
        return tuple(part for part in self.detector.detect_padded(images, image_sizes) if part is not None)


@pytest.mark.filterwarnings('ignore::torch.jit.TracerWarning', 'ignore:No names were found')
@pytest.mark.parametrize('case', ['cascade', 'nothing'])
@torch.no_grad()
def test_detect_padded_exports_for_any_number_and_size_of_images(case):
    module, file = Detect(pair(*DETECTING[case])[1]).cpu().eval(), io.BytesIO()
    example, axes = (torch.randn(1, 3, 32, 32), torch.tensor([[32, 32]])), dict(images=[0, 2, 3], sizes=[0])
    torch.onnx.export(module, example, file, input_names=list(axes), dynamic_axes=axes, opset_version=17, **TRACER)
    assert {node.domain for node in onnx.load_from_string(file.getvalue()).graph.node} == {''}
    given = torch.randn(2, 3, 160, 224), torch.tensor([[160, 200], [100, 224]])
    outputs = onnxruntime.InferenceSession(file.getvalue()).run(None, {n: t.numpy() for n, t in zip(axes, given)})
    close(list(map(torch.from_numpy, outputs)), list(module(*given)), 1e-3)


ACCELERATED = swap_in_augfpn(tiny(FASTER), ['fast'])
SHARED_HEAD = dict(type='ResLayer', depth=18, stage=1)


@pytest.mark.parametrize(
    'key, value, part, training, testing',
    [
        ('rpn_head.loss_bbox.type', 'GHMR', 'rpn_head', 'loss_bbox', None),
        ('train_cfg.rpn.assigner.type', 'MaxIoUAssigner', 'rpn_head', 'assigner', None),
        ('rpn_head.anchor_generator.use_box_type', True, 'rpn_head', 'anchor_generator', 'rpn_head.anchor_generator'),
        (f'{BOX_HEAD}.loss_bbox.type', 'GHMR', 'roi_head', 'loss', None),
        (f'{BOX_HEAD}.loss_cls.use_sigmoid', True, 'roi_head', 'loss', None),
        (f'{RCNN}.sampler.type', 'RandomSampler', 'roi_head', 'assigner or sampler', None),
        ('roi_head.shared_head', SHARED_HEAD, 'roi_head', 'shared_head', 'roi_head.shared_head'),
        ('roi_head.type', 'StandardRoIHead', None, None, 'rpn_head or roi_head'),
    ],
)
def test_a_slow_setting_is_named(key, value, part, training, testing):
    model = MODELS.build(load_config(ACCELERATED, {f'model.{key}': value}).model)
    slow = dict(rpn_head=model.rpn_head.slow_setting, roi_head=getattr(model.roi_head, 'slow_train_setting', None))
    assert (part and slow[part](), model.slow_test_setting()) == (training, testing)


def test_lists_of_losses_are_parsed_as_the_stock_code_does():
    losses = dict(loss_a=[torch.ones(2), torch.tensor(2.0)], loss_b=torch.tensor([3.0, 5]), acc=torch.tensor(50.0))
    assert MODELS.build(deepcopy(ACCELERATED.model)).parse_losses(losses)[0] == 7
