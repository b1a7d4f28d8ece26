"""On a GPU, weights are folded and cast in stacks, and taps are sorted. Without one, `test_pretend.py` runs this."""

from copy import deepcopy

import pytest
import torch
from devices.families import needs_cuda, relative_errors
from helpers import FASTER, batch, build, random_boxes, tiny
from mmdet.registry import MODELS
from torch.overrides import TorchFunctionMode

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.ops.autocast import weights_cast_together

pytestmark = [needs_cuda, pytest.mark.usefixtures('full_float32')]


def features_and_gradients(model, images, rois, amp=False):
    device = next(model.parameters()).device
    with torch.autocast(device.type, enabled=amp):
        pooled = model.roi_head.bbox_roi_extractor(model.extract_feat(images.to(device))[:4], rois.to(device))
    pooled.float().square().sum().div(1000).backward()
    gradients = {name: weight.grad.cpu() for name, weight in model.named_parameters() if weight.grad is not None}
    return gradients | dict(pooled=pooled.detach().float().cpu())


@pytest.mark.parametrize('amp, tolerance', [(False, 5e-3), (True, 0.15)])
def test_from_images_to_pooled_features_as_stock_layers_on_the_cpu(amp, tolerance):
    cfg = swap_in_augfpn(tiny(FASTER))
    model, images = build(cfg), batch(height=64, width=96)[0]
    for name, tensor in [*model.backbone.state_dict().items(), *model.neck.state_dict().items()]:
        if tensor.ndim == 1 or 'context' in name:
            tensor.uniform_(0.2, 1) if tensor.ndim == 1 else tensor.normal_(0, 0.05)
    reference, rois = deepcopy(model), torch.cat([torch.randint(2, (20, 1)), random_boxes(20, 64, 96)], 1)
    reference.backbone = MODELS.build(cfg.model.backbone | dict(type='ResNet'))
    reference.backbone.load_state_dict(model.backbone.state_dict())
    expected = features_and_gradients(reference.train(), images, rois)
    actual = features_and_gradients(model.cuda(), images, rois, amp)
    assert actual.keys() == expected.keys() and not relative_errors(actual, expected, above=tolerance)


def test_convolutions_read_the_weights_that_were_cast_together():
    class Reads(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.conv2d:
                dtypes.extend(parameter.dtype for parameter in args[1:3])
            return func(*args, **kwargs or {})

    layers = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 1), torch.nn.Conv2d(2, 2, 1)).cuda()
    x, dtypes = torch.zeros(1, 2, 3, 3).cuda(), []
    with torch.autocast('cuda'), Reads(), weights_cast_together(layers, x):
        layers(x)
    assert dtypes[:4] == [torch.float16] * 4
