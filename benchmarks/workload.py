"""What every contender is given: the same batches, and the same weights, hence the same proposals.

An untrained RPN proposes hardly anything but its smallest anchors. Those are cheap for stock RoIAlign, rarely
overlap in NMS, and give no positives. So the weights come from a checkpoint, or from a short fit of stock FPN.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmengine import Config
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from torch import Tensor

from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine import device
from mmdet_augfpn.models.precision import keep_boxes_in_float32

Weights = dict[str, Tensor] | None
FIT_BATCHES, FIT_RATE, FIT_WARM_UP = 32, 3e-4, 20


def batches(cfg: Config, split: str, size: int, count: int) -> list[dict]:
    """The first batches of the config's own loader, decoded ahead. Their shapes vary as they do in use."""
    loader = cfg[f'{split}_dataloader'] | dict(batch_size=size, num_workers=0, persistent_workers=False)
    return list(islice(Runner.build_dataloader(loader, seed=0), count))


def build_detector(cfg: Config, weights: Weights) -> Any:
    """On the device, with those of `weights` that fit. Without any, it starts as its config says."""
    torch.manual_seed(0)
    model = MODELS.build(cfg.model)
    if weights is None:
        model.init_weights()
    else:
        shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
        model.load_state_dict({name: t for name, t in weights.items() if t.shape == shapes.get(name)}, strict=False)
    return model.to(device())


def training_step(cfg: Config, weights: Weights) -> Callable[[dict], object]:
    """`train_step` at a learning rate of zero: the work is the same, and the weights stay."""
    model = build_detector(cfg, weights).train()
    if cfg.optim_wrapper.get('type') == 'CpuAmpOptimWrapper':  # as our runner does: compiled NMS takes no bfloat16
        keep_boxes_in_float32(model)
    optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    for group in optimiser.param_groups:
        group['lr'] = 0.0
    return partial(model.train_step, optim_wrapper=optimiser)


def fit_weights(stock: Config, steps: int) -> Weights:
    """Trains from scratch, so that nothing is downloaded."""
    model = build_detector(load_config(stock, {'model.backbone.init_cfg': None}), None).train()
    settings = dict(optimizer=dict(type='AdamW', lr=FIT_RATE), paramwise_cfg=None, clip_grad=dict(max_norm=10))
    optimiser = build_optim_wrapper(model, {**stock.optim_wrapper, **settings})
    for step, batch in zip(range(steps), cycle(batches(stock, 'train', 2, FIT_BATCHES))):
        for group in optimiser.param_groups:
            group['lr'] = FIT_RATE * min((step + 1) / FIT_WARM_UP, 1, 2 * (1 - step / steps))
        model.train_step(batch, optimiser)
    return model.cpu().state_dict()


@torch.no_grad()
def describe_proposals(stock: Config, weights: Weights, images: int) -> str:
    """A sentence by which a reader can judge how typical the proposals are."""
    model = build_detector(stock, weights).eval()
    levels, covered, detections = [], [], []
    for batch in batches(stock, 'test', 1, images):
        data = model.data_preprocessor(batch)
        features, (image,) = model.extract_feat(data['inputs']), data['data_samples']
        (proposals,) = model.rpn_head.predict(features, [image])
        rois = torch.nn.functional.pad(proposals.bboxes, (1, 0))
        levels.append(model.roi_head.bbox_roi_extractor.map_roi_levels(rois, 4))
        objects = image.gt_instances.bboxes * rois.new_tensor(image.scale_factor).repeat(2)
        covered.append((bbox_overlaps(objects, proposals.bboxes) >= 0.5).any(1))
        detections.append(len(model.roi_head.predict(features, [proposals], [image])[0]))
    counts = torch.cat(levels).bincount(minlength=4).tolist()
    shares = ', '.join(f'{count / sum(counts):.0%}' for count in counts)
    return (
        f'On {len(levels)} validation images stock FPN makes {sum(counts) / len(levels):.0f} proposals and '
        f'{sum(detections) / len(levels):.0f} detections an image. The proposals cover '
        f'{torch.cat(covered).float().mean():.0%} of the objects at IoU 0.5, and fall to P2..P5 as {shares}.\n'
    )
