"""Writes the R50 detectors whose exports docs/shipping.md scores, each cut down to minutes of training on a CPU.

    python -m benchmarks.brief_r50 BCCD_FOLDER OUT

OUT gets a config for each, and data/, a copy of the folder in which every box has the ellipse within it as its mask.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from mmengine import Config

from mmdet_augfpn.config import load_config, write_override
from mmdet_augfpn.config.walking import sections

ELLIPSE_CORNERS = 24
IN_PROCESS = dict(num_workers=0, persistent_workers=False)
FEW_PROPOSALS = dict(nms_pre=300, max_per_img=150)
SIZE_RULE = dict(start_as_fpn=True, finest_scale=24)

BRIEF = dict(
    model=dict(backbone=dict(frozen_stages=4), neck=dict(start_as_fpn=True)),
    optim_wrapper=dict(
        optimizer=dict(_delete_=True, type='AdamW', lr=2e-4, weight_decay=0.05, fused=True),
        clip_grad=dict(max_norm=10),
    ),
    param_scheduler=[
        dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=20),
        dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=True, convert_to_iter_based=True),
    ],
    auto_scale_lr=None,
    train_dataloader=dict(batch_size=1, **IN_PROCESS),
    val_dataloader=IN_PROCESS,
    test_dataloader=IN_PROCESS,
)
TWO_STAGES = dict(
    rpn_head=dict(anchor_generator=dict(scales=[5])),
    roi_head=dict(bbox_roi_extractor=SIZE_RULE),
    train_cfg=dict(rpn_proposal=FEW_PROPOSALS),
    test_cfg=dict(rpn=FEW_PROPOSALS),
)
MASKS = dict(
    roi_head=dict(aux_mask=False, mask_roi_extractor=SIZE_RULE),
    train_cfg=dict(rcnn=dict(sampler=dict(num=48, pos_fraction=0.33))),
    test_cfg=dict(rcnn=dict(max_per_img=40)),
)


def brief(name: str) -> Config:
    cfg = load_config(name, BRIEF)
    if 'roi_head' in cfg.model:
        cfg = load_config(cfg, dict(model=TWO_STAGES))
        for _, section in sections(cfg.model.train_cfg.rcnn):
            if 'sampler' in section:
                section['sampler']['num'] = 64
    return load_config(cfg, dict(model=MASKS)) if name.startswith('mask') else cfg


def ellipse_within(x: float, y: float, width: float, height: float) -> list[float]:
    """As a COCO polygon: x, y, x, y, ..."""
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
    corners = np.stack([x + width * (1 + np.cos(angles)) / 2, y + height * (1 + np.sin(angles)) / 2], axis=1)
    return corners.round(1).ravel().tolist()


def main(source: Path, out: Path) -> None:
    shutil.copytree(source / 'images', out / 'data/images')
    for split in ('train.json', 'val.json'):
        coco = json.loads((source / split).read_bytes())
        for annotation in coco['annotations']:
            annotation['segmentation'] = [ellipse_within(*annotation['bbox'])]
        (out / 'data' / split).write_text(json.dumps(coco))
    for name in ('retinanet_augfpn_r50', 'cascade_rcnn_augfpn_r50', 'mask_rcnn_augfpn_r50'):
        write_override(out / f'{name}.py', name, brief(name), comment=[])


if __name__ == '__main__':
    main(*map(Path, sys.argv[1:]))
