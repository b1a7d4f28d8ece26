"""How well a config's anchors suit a data set, and anchors that suit it better."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.image import rescale_size
from mmengine import Config
from scipy.cluster.vq import kmeans
from torch import Tensor

from ..config.walking import innermost_dataset, sections, type_of
from ..models.dense_heads.cross_grid_head import DEFAULT_ANCHORS
from ..models.task_modules import YOLOv5CrossGridAssigner
from ..pictures.anchors import plot_anchors


def anchor_report(cfg: Config, plot: Path) -> str:
    """For a config from `use_dataset`. Saves the plot, and returns the report with the config lines."""
    head_name = 'rpn_head' if 'rpn_head' in cfg.model else 'bbox_head'
    head, train_cfg = cfg.model.get(head_name) or {}, cfg.model.get('train_cfg') or {}
    own_head = type_of(head) == 'YOLOv5CrossGridHead'
    if not (generator := head.get('anchor_generator') or (DEFAULT_ANCHORS if own_head else None)):
        raise ValueError(f'model.{head_name} has no anchor_generator, so there are no anchors to check.')
    assigner = train_cfg.get('rpn', train_cfg).get('assigner') or {}
    cross_grid = type_of(assigner) == 'YOLOv5CrossGridAssigner'
    rule = {key: assigner[key] for key in ('ratio_thr', 'num_cells', 'anchor_match') if key in assigner}

    boxes, side = _training_boxes(cfg)
    sizes = boxes[:, 2:] - boxes[:, :2]
    current = YOLOv5CrossGridAssigner(generator, **rule)
    levels, per_level, _ = current.anchor_sizes.shape
    strides = [int(stride) for stride in current.strides[:, 0]]
    fitted = fit_anchors(sizes, levels * per_level, current.ratio_thr)
    by_level = [fitted[per_level * sorted(strides).index(stride) :][:per_level] for stride in strides]
    new_generator = dict(type='YOLOAnchorGenerator', base_sizes=by_level, strides=strides)
    assigners = dict(current=current, fitted=YOLOv5CrossGridAssigner(new_generator, **rule))
    plot_anchors(
        sizes, {name: one.anchor_sizes.flatten(0, 1) for name, one in assigners.items()}, current.ratio_thr, plot
    )

    lines = [f'{len(boxes)} objects, in images of up to {side} pixels, under the cross-grid rule.', '']
    lines.append(f'{"anchors":8} {"fit none":>9} {"mean fit":>9}  positives per object at strides {strides}')
    for name, one in assigners.items():
        matches = one.match(boxes, [(-(-side // stride),) * 2 for stride in strides])
        counts = ' + '.join(f'{n / len(boxes):.2f}' for n in matches.level.bincount(minlength=levels).tolist())
        unmatched = 1 - len(matches.gt.unique()) / len(boxes)
        fit = _best_fit(sizes, one.anchor_sizes.flatten(0, 1)).mean()
        lines.append(f'{name:8} {unmatched:9.1%} {fit:9.2f}  {counts} = {len(matches.gt) / len(boxes):.2f}')

    lines += ['', 'To use the fitted anchors, add to your config:', '']
    replace = '_delete_=True, ' * ('anchor_generator' in head)
    lines += [f"anchors = dict({replace}type='YOLOAnchorGenerator', strides={strides}, base_sizes=["]
    lines += [*(f'    {level},' for level in by_level), '])']
    changes = f'{head_name}=dict(anchor_generator=anchors)'
    if cross_grid and not own_head:
        inner = 'assigner=dict(prior_generator=anchors.copy())'
        changes += f', train_cfg=dict(rpn=dict({inner}))' if head_name == 'rpn_head' else f', train_cfg=dict({inner})'
    return '\n'.join([*lines, f'model = dict({changes})'])


def fit_anchors(sizes: Tensor, count: int, ratio_thr: float = 4.0) -> list[tuple[int, int]]:
    """`count` distinct anchors, smallest first: k-means on log sizes, where distance is the ratio that matching uses.

    k-means neglects rare sizes, so while over 1% are out of reach, those get more weight and it runs again.
    """
    sizes = sizes.clamp(min=1)[torch.randperm(len(sizes), generator=torch.Generator().manual_seed(0))[:20_000]]
    weighted, fits = sizes, []
    for _ in range(6):
        anchors = _cluster(weighted, count)
        missed = sizes[_best_fit(sizes, torch.tensor(anchors)) <= 1 / ratio_thr]
        fits.append((len(missed), anchors))
        if len(missed) <= len(sizes) / 100:
            break
        weighted = torch.cat([weighted, missed.repeat(3, 1)])
    return min(fits)[1]


def _cluster(sizes: Tensor, count: int) -> list[tuple[int, int]]:
    points = sizes.double().log().numpy()
    centres = np.exp(kmeans(points, min(count, len(np.unique(points, axis=0))), iter=5, seed=0)[0])
    anchors: dict[tuple[int, int], None] = {}
    for power in range(10 * count):  # with too few distinct sizes, larger and smaller copies fill the list
        for width, height in centres * 1.2 ** ((power + 1) // 2 * (-1) ** power):
            anchors[max(1, round(width)), max(1, round(height))] = None
    return sorted(list(anchors)[:count], key=lambda anchor: anchor[0] * anchor[1])


def _best_fit(sizes: Tensor, anchors: Tensor) -> Tensor:
    """For each object, the worse side ratio to its best anchor: 1 is a perfect fit."""
    ratios = sizes[:, None] / anchors
    return torch.minimum(ratios, 1 / ratios).amin(2).amax(1)


def _training_boxes(cfg: Config) -> tuple[Tensor, int]:
    """The boxes after the pipeline's resizing, at its largest scale, and the longest side of the images."""
    steps = [step for _, step in sections(cfg.train_dataloader) if 'Resize' in type_of(step)]
    scales = [
        scale for step in steps[-1:] for scale in np.reshape(step.get('scale') or step.get('scales') or [], (-1, 2))
    ]
    scale: Any = tuple(map(int, max(scales, key=np.prod))) if scales else None
    file = innermost_dataset(cfg.train_dataloader)['ann_file'] or innermost_dataset(cfg.test_dataloader)['ann_file']
    coco = json.loads(Path(file).read_bytes())
    factors, side = {}, 0
    for image in coco['images']:
        size = new = image['width'], image['height']
        if scale:
            new = rescale_size(size, scale) if steps[-1].get('keep_ratio') else scale
        factors[image['id']], side = [new[0] / size[0], new[1] / size[1]] * 2, max(side, *map(int, new))
    objects = [annotation for annotation in coco['annotations'] if not annotation['iscrowd']]
    boxes = torch.tensor([o['bbox'] for o in objects]) * torch.tensor([factors[o['image_id']] for o in objects])
    return torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], dim=1), side
