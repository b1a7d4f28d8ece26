"""Every family through the commands, on CUDA under AMP. Without a GPU, `test_pretend.py` runs this file."""

import json

import pytest
import torch
from devices.families import FAMILIES, needs_cuda, tiny_family
from mmengine import MessageHub
from torch.nn.modules.module import register_module_forward_hook

from mmdet_augfpn.cli import main
from mmdet_augfpn.engine import with_amp

pytestmark = needs_cuda


@pytest.fixture
def convolutions():
    """The device and dtype of what convolutions have put out, as a set that grows."""
    seen = set()

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d):
            seen.add((output.device.type, output.dtype))

    with register_module_forward_hook(note):
        yield seen


@pytest.mark.parametrize('family', FAMILIES)
def test_trains_validates_and_detects(family, shapes, tmp_path, convolutions):
    config, run, out = tmp_path / f'{family}.py', tmp_path / 'run', tmp_path / 'found'
    cfg = with_amp(tiny_family(family))
    cfg.optim_wrapper.loss_scale = dict(init_scale=8.0)  # from the default, these few steps could all be skipped
    cfg.val_cfg.fp16 = True
    cfg.dump(config)

    main(['train', str(config), '--data', str(shapes), '--work-dir', str(run)])
    assert convolutions == {('cuda', torch.float16)}
    checkpoint = torch.load(run / 'epoch_1.pth', map_location='cpu', weights_only=False)
    assert checkpoint['optimizer']['loss_scaler']['scale'] == 8, 'a step overflowed'
    trained = checkpoint['optimizer']['state'].values()
    assert trained and all(state['momentum_buffer'].isfinite().all() for state in trained)
    scores = MessageHub.get_current_instance().log_scalars
    assert 'val/coco/bbox_mAP' in scores and ('val/coco/segm_mAP' in scores) == (family == 'mask')

    convolutions.clear()
    image = next((shapes / 'images').iterdir())
    main(['detect', str(config), str(run / 'epoch_1.pth'), str(image), '--min-score', '0', '--out', str(out)])
    assert {device for device, _ in convolutions} == {'cuda'}
    (found,) = json.loads((out / 'detections.json').read_text())
    corners = torch.tensor([detection['box'] for detection in found['detections']])
    assert len(corners) and corners.isfinite().all()
