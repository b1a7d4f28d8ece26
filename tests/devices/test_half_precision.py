"""What goes wrong in float16 and bfloat16: large NMS calls, rounded boxes, and steps that overflow."""

import pytest
import torch
from devices.families import FAMILIES, losses_and_gradients, needs_cuda, tiny_family
from helpers import batch, build
from torch.nn.modules.module import register_module_forward_hook

from mmdet_augfpn.cli import main
from mmdet_augfpn.config.walking import sections
from mmdet_augfpn.engine import with_amp

pytestmark = needs_cuda
in_half_precision = pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16], ids=['fp16', 'bf16'])


def crowded_model(family):
    """At 800x1344, each of its NMS calls gets over 10,000 boxes, from where on mmcv takes another path."""
    cfg = tiny_family(family)
    for _, section in sections(cfg.model):
        if 'nms_pre' in section:
            section['nms_pre'] = 5000
    if 'rpn' in cfg.model.test_cfg:
        cfg.model.test_cfg.rpn.max_per_img = 4000  # times 3 classes
    return build(cfg).cuda()


@in_half_precision
@pytest.mark.parametrize('family', FAMILIES)
def test_detects_from_10000_boxes_in_float32(family, dtype):
    model, (images, samples) = crowded_model(family).eval(), batch([3], height=800, width=1344)
    with torch.no_grad(), torch.autocast('cuda', dtype):
        found = model.predict(images.cuda(), samples)[0].pred_instances
    assert len(found) == 20 and found.bboxes.isfinite().all()
    assert found.bboxes.dtype == torch.float32
    assert (found.bboxes != found.bboxes.to(dtype)).any(), 'the boxes were rounded on the way'


@in_half_precision
@pytest.mark.parametrize('family', FAMILIES)
def test_trains_from_10000_boxes(family, dtype):
    model = crowded_model(family)
    model.loss = torch.autocast('cuda', dtype)(model.loss)
    losses, gradients = losses_and_gradients(model, *batch([3], height=800, width=1344))
    assert not [name for name, value in (losses | gradients).items() if not value.isfinite().all()]


@pytest.mark.parametrize('family', FAMILIES)
def test_training_goes_on_after_a_step_that_overflows(family, shapes, tmp_path):
    cfg = with_amp(tiny_family(family))
    cfg.optim_wrapper.loss_scale = dict(init_scale=8.0)
    cfg.dump(tmp_path / 'tiny.py')
    overflowed = []

    def overflow_once(module, inputs, maps):
        if type(module).__name__ == cfg.model.backbone.type and not overflowed:
            overflowed.append(module)
            return tuple(level * 60_000 * 60_000 for level in maps)

    with register_module_forward_hook(overflow_once):
        main(['train', str(tmp_path / 'tiny.py'), '--data', str(shapes), '--work-dir', str(tmp_path / 'run')])
    checkpoint = torch.load(tmp_path / 'run' / 'epoch_1.pth', map_location='cpu', weights_only=False)
    assert checkpoint['optimizer']['loss_scaler']['scale'] == 4, 'the scaler halves once for each skipped step'
    assert checkpoint['optimizer']['state'], 'the second step was not taken'
    assert not [name for name, value in checkpoint['state_dict'].items() if not value.isfinite().all()]
