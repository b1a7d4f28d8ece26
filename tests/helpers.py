"""Small models and inputs for the tests."""

import gc
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import mmcv.ops
import mmengine.runner
import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine.structures import InstanceData

from mmdet_augfpn.config import PARTS, load_config, swap_in_augfpn, write_override
from mmdet_augfpn.config.walking import sections

ROOT = Path(__file__).parents[1]
VECTORS = ROOT / 'tests' / 'vectors'
COMPILED_MMCV = hasattr(sys.modules[f'{mmcv.__name__}._ext'], '__file__')
needs_triton = pytest.mark.skipif(not find_spec('triton'), reason='needs Triton')

FASTER = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'
MASK = 'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py'
CASCADE = 'mmdet::cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py'
RETINA = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'


def skip_repeated_work():
    """Most of a tiny run is MMEngine's bookkeeping: it reads MMDetection's model index for every `mmdet::` base,
    describes the machine for every runner, and walks all of torch's objects for every data set."""
    mmengine.config.utils.load = cache(mmengine.config.utils.load)
    mmengine.config.config.is_installed = cache(mmengine.config.config.is_installed)
    mmengine.runner.runner.collect_env = cache(mmengine.runner.runner.collect_env)
    gc.freeze()


def vectors(name):
    return {key: torch.from_numpy(value) for key, value in np.load(VECTORS / f'{name}.npz').items()}


def under(tensors, prefix):
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


def close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def random_boxes(count, height=96, width=128):
    centres = torch.rand(count, 2) * torch.tensor([width, height])
    halves = 3 * 2 ** (torch.rand(count, 2) * 4)
    return torch.cat([centres - halves, centres + halves], 1).clamp(min=0).minimum(torch.tensor([width, height] * 2))


def objects(boxes, labels=None):
    boxes = torch.as_tensor(boxes, dtype=torch.float32).reshape(-1, 4)
    return InstanceData(
        bboxes=boxes, labels=torch.zeros(len(boxes)).long() if labels is None else torch.as_tensor(labels)
    )


def batch(counts=(3, 2), crowds=0, height=96, width=128):
    """Normalised images and their data samples, with `counts` objects of 3 classes."""
    samples = []
    for count in counts:
        shape = (height, width)
        meta = dict(img_shape=shape, ori_shape=shape, pad_shape=shape, batch_input_shape=shape, scale_factor=(1.0, 1.0))
        sample = DetDataSample(metainfo=meta)
        sample.gt_instances = objects(random_boxes(count, *shape), torch.randint(3, (count,)))
        sample.gt_instances.masks = BitmapMasks((torch.rand(count, *shape) > 0.5).numpy().astype('uint8'), *shape)
        sample.ignored_instances = objects(random_boxes(crowds, *shape))
        samples.append(sample)
    return torch.randn(len(counts), 3, height, width), samples


def tiny(name):
    """A ResNet-FPN config with narrow layers, 3 classes, small pictures, no downloads and one epoch."""
    cfg = load_config(name)
    cfg.model.backbone.update(depth=18, base_channels=8, init_cfg=None, zero_init_residual=False)
    (cfg.model.neck[0] if isinstance(cfg.model.neck, list) else cfg.model.neck).in_channels = [8, 16, 32, 64]
    for path, section in sections(cfg.model):
        for key, value in section.items():
            if key.endswith('channels') and value in (256, 1024):
                section[key] = 32
        if 'num_classes' in section and 'rpn' not in path:
            section['num_classes'] = 3
        if path.endswith('sampler') and 'num' in section:
            section['num'] = 16
        if 'max_per_img' in section:
            section.update(max_per_img=20, **(dict(nms_pre=100) if 'nms_pre' in section else {}))
    shrink_auxiliary_head(cfg)
    for split in ('train', 'val', 'test'):
        cfg[f'{split}_dataloader'].update(num_workers=0, persistent_workers=False)
        for _, step in sections(cfg[f'{split}_dataloader']):
            if step.get('type') == 'Resize':
                step['scale'] = (96, 96)
    cfg.train_cfg.max_epochs = 1
    cfg.randomness = dict(seed=0)
    return cfg


def small_data(name, parts=PARTS):
    """`tiny`, with AugFPN's parts in their forms for small data."""
    return swap_in_augfpn(load_config(tiny(name), dict(small_data_parts=True)), parts)


def shrink_auxiliary_head(cfg):
    """That of a one-stage detector, whose config does not name its width or its RoIs."""
    if cfg.model.type == 'ConsistentSupervisionDetector':
        cfg.model.aux_bbox_head = dict(fc_out_channels=32)
        cfg.model.aux_train_cfg = dict(proposals=dict(nms_pre=100, score_thr=0.0, max_per_img=20), sampler=dict(num=16))


def tiny_file(name, folder, **options):
    write_override(folder / 'tiny.py', name, load_config(tiny(name), options), [])
    return folder / 'tiny.py'


def build(cfg):
    model = MODELS.build(load_config(cfg).model)
    model.init_weights()
    return model.train()


def total(losses):
    return sum(sum(v) if isinstance(v, list) else v.sum() for name, v in losses.items() if 'loss' in name)


def idle_parameters(model):
    return [name for name, p in model.named_parameters() if p.requires_grad and p.grad is None]


def python(*args, cwd=None, check=True, env=None):
    """Runs a fresh interpreter."""
    done = subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, cwd=cwd, env=env, timeout=280
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done
