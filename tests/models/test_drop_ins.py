"""What works on a stock module works on ours, and our maps can be read by any code."""

import pickle
from copy import deepcopy

import mmcv.ops
import pytest
import torch
import torch.nn.functional as F
from helpers import FASTER, MASK, RETINA, batch, build, close, idle_parameters, random_boxes, tiny, total
from mmcv.cnn import fuse_conv_bn
from mmdet.models import SingleRoIExtractor
from mmdet.registry import MODELS
from mmengine.model.efficient_conv_bn_eval import turn_on_efficient_conv_bn_eval_for_single_model
from mmengine.runner.activation_checkpointing import turn_on_activation_checkpointing
from torch import nn
from torch.nn.modules import module as all_modules
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode
from torchvision.ops import roi_align

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.models.fast.features import channels_last_features
from mmdet_augfpn.models.layers import AdaptiveSpatialFusion

RESNET = dict(type='ResNet', depth=18, base_channels=8)
MOBILENET = dict(type='MobileNetV2', widen_factor=0.25, norm_eval=True)
PLACES = [
    *((RESNET, name) for name in ('layer2', 'layer2.0', 'layer2.0.conv1', 'layer2.0.bn1', 'layer2.0.downsample')),
    *((MOBILENET, name) for name in ('layer3', 'layer3.1', 'layer3.1.linear_conv', 'layer3.1.linear_conv.conv')),
]
HOOKS = ['forward_hook', 'forward_pre_hook', 'backward_hook']


def pair(cfg):
    """The stock module and ours, in training mode, with the same weights and with norms that do something."""
    stock, fast = MODELS.build(deepcopy(cfg)), MODELS.build(cfg | dict(type=f'Fast{cfg["type"]}'))
    for norm in (m for m in stock.modules() if isinstance(m, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 1.5)
    fast.load_state_dict(stock.state_dict())
    stock.train(), fast.train()
    return stock, fast


def detector(parts=('rfa', 'srs', 'cs', 'fast'), **options):
    return build(load_config(swap_in_augfpn(tiny(FASTER), parts), {f'model.{k}': v for k, v in options.items()}))


class Operations(TorchDispatchMode):
    """Collects each operation's name and arguments."""

    def __enter__(self):
        self.seen = []
        super().__enter__()
        return self.seen

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.seen.append((op.overloadpacket.__name__, args))
        return op(*args, **kwargs or {})


@pytest.mark.parametrize('cfg', [RESNET, MOBILENET])
def test_fuse_conv_bn_keeps_the_outputs(cfg):
    (stock, fast), x = pair(cfg), torch.randn(1, 3, 40, 56)
    close(fuse_conv_bn(fast)(x), stock(x), 1e-3)


def test_a_convolution_with_a_bias_and_a_replaced_stage_are_honoured():
    (stock, fast), x = pair(RESNET), torch.randn(1, 3, 40, 56)
    stock.conv1, stock.layer1 = nn.Conv2d(3, 8, 3, 2, 1, padding_mode='reflect'), nn.Identity()
    fast.conv1, fast.layer1 = stock.conv1, stock.layer1
    close(fast(x), stock(x), 1e-3)


@pytest.mark.filterwarnings('ignore:Using a non-full backward hook')
@pytest.mark.parametrize('cfg, place, hook', [(*place, HOOKS[i % 3]) for i, place in enumerate(PLACES)])
def test_a_hook_sees_what_it_sees_on_the_stock_backbone(cfg, place, hook):
    x, seen = torch.randn(1, 3, 40, 56), []

    def look(layer, *values):
        last = values[-1] if torch.is_tensor(values[-1]) else values[-1][0]
        seen.append(last.view(-1).clone())

    for backbone in pair(cfg):
        getattr(backbone.get_submodule(place), f'register_{hook}')(look)
        backbone(x)[-1].sum().backward()
    assert len(seen) == 2
    close(*seen, 0)


def test_a_global_hook_sees_every_layer():
    (stock, fast), x, seen = pair(RESNET), torch.randn(1, 3, 40, 56), []
    with all_modules.register_module_forward_hook(lambda layer, *_: seen.append(layer)):
        stock(x)
        count = len(seen)
        fast(x)
    assert len(seen) == 2 * count > 100


@pytest.mark.filterwarnings('ignore:.*use_reentrant')
@pytest.mark.parametrize('cfg', [RESNET, MOBILENET])
@pytest.mark.parametrize('with_cp', [False, True])
def test_activation_checkpointing_saves_what_it_does_on_the_stock_backbone(cfg, with_cp):
    def saved_values(backbone):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
            backbone(torch.zeros(2, 3, 64, 64))
        return sum(sizes)

    stock, fast = pair(cfg | dict(with_cp=with_cp))
    for backbone in () if with_cp else (stock, fast):
        turn_on_activation_checkpointing(backbone, ['layer1', 'layer2', 'layer3.0'])
    assert saved_values(fast) == saved_values(stock) < 0.9 * saved_values(pair(cfg)[0])


def test_plugins_and_other_convolutions_run():
    plugin = dict(cfg=dict(type='Conv2d', out_channels=4, kernel_size=1), position='after_conv2', stages=(1, 0, 0, 0))
    for options in (dict(depth=50, base_channels=4, plugins=[plugin]), dict(conv_cfg=dict(type='ConvWS'))):
        (stock, fast), x = pair(RESNET | options), torch.randn(1, 3, 40, 56)
        close(fast(x), stock(x), 0)


def test_mmengines_own_folding_traces_the_backbone():
    (stock, fast), x = pair(RESNET), torch.randn(1, 3, 40, 56)
    turn_on_efficient_conv_bn_eval_for_single_model(fast)
    close(fast(x), stock(x), 1e-3)


def test_mobilenet_freezes_when_the_stock_one_does():
    """That decides the optimiser's groups, which must be those of a checkpoint that is resumed."""
    stock, fast = (
        MODELS.build(dict(MOBILENET, type=kind, frozen_stages=2)) for kind in ('MobileNetV2', 'FastMobileNetV2')
    )
    for _ in range(2):
        assert [p.requires_grad for p in fast.parameters()] == [p.requires_grad for p in stock.parameters()]
        stock.train(), fast.train()


@pytest.mark.parametrize(
    'cfg', [dict(type='FPN', out_channels=4, num_outs=4), dict(type='YOLOV3Neck', out_channels=[4] * 3, num_scales=3)]
)
def test_necks(cfg):
    necks = pair(cfg | dict(in_channels=[5] * 3))
    x = [torch.randn(2, 5, size, 2 * size, requires_grad=True) for size in (8, 4, 2)]
    theirs, ours = (neck(x) for neck in necks)
    close(ours, theirs)
    close(*(torch.autograd.grad(sum(level.sin().sum() for level in levels), x) for levels in (ours, theirs)), 1e-3)
    assert all(level.is_contiguous() for level in ours)


@pytest.mark.parametrize('parts', [['fast'], ['rfa', 'srs', 'cs', 'fast']])
def test_left_alone_a_detector_takes_every_shortcut(parts):
    model, data = detector(parts), batch()
    with Operations() as seen:
        model.loss(*data)
    maps = [args[0] for name, args in seen if name == 'convolution']
    assert len(maps) > 20 and all(m.stride(1) == 1 for m in maps)
    assert not [name for name, _ in seen if 'batch_norm' in name or 'roi_align' in name]


@pytest.mark.parametrize('parts', [['fast'], ['rfa', 'cs', 'fast'], ['rfa']])
def test_features_for_our_heads_stay_channels_last(parts):
    model, images = detector(parts), batch()[0]
    ours, public = channels_last_features(model, images), model.extract_feat(images)
    close(ours, public, 1e-5)
    assert type(ours) is type(public) and all(level.stride(1) == 1 for level in ours)


@pytest.mark.parametrize('place', ['backbone', 'neck'])
@pytest.mark.parametrize('how', ['hook', 'subclass', 'extract_feat'])
def test_other_code_on_the_way_to_our_heads_runs_and_gets_contiguous_maps(place, how):
    model, seen = detector(['fast']), []
    module, kind = model.get_submodule(place), type(model.get_submodule(place))

    def look(maps):
        seen.extend(level.is_contiguous() for level in maps)
        return maps

    if how == 'hook':
        module.register_forward_hook(lambda _, inputs, outputs: look(outputs))
    elif how == 'subclass':
        module.__class__ = type('Own', (kind,), dict(forward=lambda self, x: look(kind.forward(self, x))))
    else:
        model.extract_feat = lambda images: model.neck(look(model.backbone(images)))
    channels_last_features(model, batch()[0])
    assert len(seen) >= 4 and all(seen)


@pytest.mark.parametrize(
    'name, place, method',
    [
        (RETINA, 'bbox_head', 'forward'),
        (FASTER, 'roi_head.bbox_roi_extractor', 'forward'),
        (FASTER, 'neck', 'residual_context'),
    ],
)
def test_a_subclass_of_our_module_gets_contiguous_maps(name, place, method):
    model, seen = build(swap_in_augfpn(tiny(name), ['rfa', 'fast'])), []
    module, kind = model.get_submodule(place), type(model.get_submodule(place))

    def own(self, maps, *others):
        seen.append(maps[0].is_contiguous())
        return getattr(kind, method)(self, maps, *others)

    module.__class__ = type('Own', (kind,), {method: own})
    model.loss(*batch((1,), height=64, width=64))
    assert seen == [True]


def test_an_extractor_with_a_pool_of_its_own_is_not_taken_for_ours(monkeypatch):
    seen = []

    class Own(SingleRoIExtractor):
        pool = nn.AdaptiveAvgPool2d(7)

        def forward(self, maps, rois):
            seen.append(maps[0].is_contiguous())
            return self.pool(super().forward(maps, rois))

    monkeypatch.setitem(MODELS.module_dict, 'Own', Own)
    model = detector(['rfa', 'cs', 'fast'], **{'roi_head.bbox_roi_extractor.type': 'Own'})
    losses = model.loss(*batch((1,), height=64, width=64))
    assert seen == [True] and 'loss_aux_cls' in losses


@pytest.mark.parametrize(
    'name, place, method',
    [(FASTER, 'rpn_head', 'forward'), (FASTER, 'rpn_head', 'get_anchors'), (RETINA, 'bbox_head', '_bbox_post_process')],
)
def test_a_method_that_a_subclass_of_our_head_changes_is_called(name, place, method):
    model, data = build(swap_in_augfpn(tiny(name), ['fast'])), batch((1,), height=32, width=32)
    head = model.get_submodule(place)
    head.__class__ = type('Own', (type(head),), {method: lambda *_, **__: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        model.loss(*data), model.eval().predict(*data)


@pytest.mark.filterwarnings('ignore:.*backward hook')
def test_a_backward_hook_on_the_neck_runs_or_is_refused_by_name():
    plain, supervised, data, seen = detector(['rfa', 'fast']), detector(), batch((1,), height=64, width=64), []
    for model in plain, supervised:
        model.neck.register_full_backward_hook(lambda _, inputs, grads: seen.append(len(grads)))
    total(plain.loss(*data)).backward()
    assert seen == [5] and not idle_parameters(plain)
    with pytest.raises(ValueError, match='backward hook on the whole neck'):
        supervised.loss(*data)


def test_masks_are_predicted_with_gradients_switched_on():
    model, (images, samples) = build(swap_in_augfpn(tiny(MASK), ['fast'])).eval(), batch((0,), height=32, width=32)
    found = model.predict(images, deepcopy(samples))[0].pred_instances
    with torch.no_grad():
        expected = model.predict(images, samples)[0].pred_instances
    assert len(found.masks) == len(expected) > 0
    close(found.bboxes, expected.bboxes)


@pytest.mark.parametrize('neck', ['FPN', 'FastFPN', 'AugFPN'])
def test_mmcvs_ops_read_our_maps_rightly_as_functions(neck):
    model, images, rois = detector(['fast'], **{'neck.type': neck}), batch()[0], F.pad(random_boxes(9), (1, 0))
    pyramid = model.extract_feat(images)
    for level in (*model.backbone(images), *pyramid, *getattr(pyramid, 'laterals', ())):
        assert level.is_contiguous()
        close(mmcv.ops.roi_align(level, rois, 3, 0.1, 2), roi_align(level, rois, 3, 0.1, 2, aligned=True), 1e-3)


class ContiguousOnly(nn.BatchNorm2d):
    """Stands in for MMSyncBN, whose kernels need a GPU and read any tensor as if it were contiguous."""

    checked = []

    def forward(self, x):
        self.checked.append(x.is_contiguous())
        y = super().forward(x).clone()
        if y.requires_grad:
            y.register_hook(lambda grad: self.checked.append(grad.is_contiguous()))
        return y


@pytest.mark.parametrize('places', [['backbone'], ['neck'], ['backbone', 'neck']])
@pytest.mark.parametrize('merge', ['sum', 'concat'])
def test_a_norm_of_unknown_code_gets_contiguous_inputs_and_gradients(places, merge, monkeypatch):
    monkeypatch.setitem(MODELS.module_dict, 'ContiguousOnly', ContiguousOnly)
    monkeypatch.setattr(ContiguousOnly, 'checked', [])
    options = {f'{place}.norm_cfg': dict(type='ContiguousOnly') for place in places}
    total(detector(**options, **{'neck.context_merge': merge}).loss(*batch())).backward()
    assert len(ContiguousOnly.checked) >= 16 and all(ContiguousOnly.checked)


def test_hooks_on_the_rpn_and_the_extractor_get_outputs_with_gradients():
    for place in ('rpn_head', 'rpn_head.rpn_cls', 'roi_head.bbox_roi_extractor.roi_layers.0'):
        model, seen = detector(['fast']), []
        model.get_submodule(place).register_forward_hook(lambda *call, seen=seen: seen.append(call[-1]))
        loss = total(model.loss(*batch()))
        output = seen[0][0][0] if place == 'rpn_head' else seen[0]
        assert torch.autograd.grad(loss, output)[0].any()


def test_a_detector_survives_copying_and_pickling_and_leaves_no_hook_in_the_process():
    model, (images, samples) = detector().eval(), batch((1,))
    expected = model(images, samples, mode='tensor')
    for twin in (deepcopy(model), pickle.loads(pickle.dumps(model))):
        close(twin(images, samples, mode='tensor'), expected, 0)
    assert not [name for name, hooks in vars(all_modules).items() if name.endswith('_hooks') and hooks]


@pytest.mark.parametrize('options', [{}, {'neck.pool_ratios': (0.1,)}])
def test_no_batched_product_has_an_inner_size_of_one(options):
    """On CUDA, torch hands those to Triton, which needs a C compiler."""
    model = detector(**options)
    with Operations() as seen:
        total(model.loss(*batch(height=32, width=128))).backward()
    assert 'mm' in dict(seen) and not [name for name, args in seen if 'bmm' in name and args[-1].shape[1] == 1]


def test_swapping_draws_no_random_numbers():
    cfg, before = tiny(FASTER), torch.get_rng_state()
    swap_in_augfpn(cfg)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_hook_that_writes_through_data_changes_what_the_next_module_sees():
    def blank(module, inputs, outputs):
        outputs[-1].data.zero_()

    stock, fast = build(tiny(FASTER)), build(swap_in_augfpn(tiny(FASTER), ['fast']))
    fast.load_state_dict(stock.state_dict())
    for model in stock, fast:
        model.backbone.register_forward_hook(blank)
    images = batch()[0]
    close(fast.extract_feat(images), stock.extract_feat(images))


@pytest.mark.skipif(torch.__version__ < '2.4', reason='Earlier counters set no hooks, and cannot be noticed.')
def test_a_flop_counter_sees_the_layers_of_the_gates():
    maps = torch.rand(2, 5, 5, 3, 8).permute(0, 3, 4, 1, 2)  # channels-last, as pooling gives them
    with FlopCounterMode(display=False) as counter:
        AdaptiveSpatialFusion(8, 3).gates(maps)
    assert counter.get_total_flops() == 2 * (2 * 5 * 5) * (3 * 8 * 8 + 8 * 3 * 9)
