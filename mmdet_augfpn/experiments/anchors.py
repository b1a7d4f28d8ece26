"""How well a config's anchors suit a data set, and anchors that suit it better."""

import math
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from mmcv.image import rescale_size
from mmdet.registry import TASK_UTILS
from mmengine import Config
from torch import Tensor

from ..config import load_config
from ..config.input_fit import resize_scales
from ..config.walking import innermost_dataset, sections, type_of
from ..data.coco_reader import read_coco
from ..models.dense_heads.cross_grid_head import DEFAULT_ANCHORS
from ..pictures.anchors import AnchorPanel, plot_anchors
from .anchor_fitting import Size, fit_anchors, seeded_sample
from .anchor_rules import CrossGridRule, Fit, IouRule

MOST_OBJECTS = 20_000
IOU_REACH = 2.0  # an anchor with a side that is off by more cannot reach an IoU of 0.5


@dataclass
class AnchorReport:
    """The `fitted` generator belongs at the dotted `places` of the model's config, where it `replaces` one or not."""

    findings: str
    fitted: dict
    places: list[str]
    replaces: bool

    def applied_to(self, cfg: Config) -> Config:
        anchors = dict(_delete_=True, **self.fitted) if self.replaces else self.fitted
        return load_config(cfg, {f'model.{place}': deepcopy(anchors) for place in self.places})

    def config_lines(self) -> str:
        delete = '_delete_=True, ' if self.replaces else ''
        lines = [f"anchors = dict({delete}type='YOLOAnchorGenerator', strides={self.fitted['strides']}, base_sizes=["]
        lines += [*(f'    {level},' for level in self.fitted['base_sizes']), '])']
        nested = [place.replace('.', '=dict(') + '=anchors.copy()' + ')' * place.count('.') for place in self.places]
        return '\n'.join([*lines, f'model = dict({", ".join(nested)})'])


def anchor_report(cfg: Config, plot: Path) -> AnchorReport:
    """For a config from `use_dataset`. Saves the plot."""
    head_name = 'rpn_head' if 'rpn_head' in cfg.model else 'bbox_head'
    head, train_cfg = cfg.model.get(head_name) or {}, cfg.model.get('train_cfg') or {}
    own_head = type_of(head) == 'YOLOv5CrossGridHead'
    if not (current := head.get('anchor_generator') or (DEFAULT_ANCHORS if own_head else None)):
        raise ValueError(f'model.{head_name} has no anchor_generator, so there are no anchors to check.')
    assigner = train_cfg.get('rpn', train_cfg).get('assigner') or {}
    is_cross_grid = own_head or type_of(assigner) == 'YOLOv5CrossGridAssigner'
    rule = CrossGridRule(assigner) if is_cross_grid else IouRule(assigner)

    every_box, side = _training_boxes(cfg)
    boxes = seeded_sample(every_box, MOST_OBJECTS)
    sizes = boxes[:, 2:] - boxes[:, :2]
    built = TASK_UTILS.build(dict(current))
    strides = [int(x) for x, _ in built.strides]
    reach = (rule.ratio_thr or 4.0) if is_cross_grid else IOU_REACH
    by_level = _share_out(fit_anchors(sizes, max(built.num_base_priors) * len(strides), reach), strides)
    generators = dict(current=current, fitted=dict(type='YOLOAnchorGenerator', base_sizes=by_level, strides=strides))
    fits = {name: rule.fit(generator, boxes, side) for name, generator in generators.items()}
    panels = {name: AnchorPanel(_anchor_sizes(generators[name]), fit.positives.any(1)) for name, fit in fits.items()}
    plot_anchors(sizes, panels, rule.ratio_thr, plot)

    sampled = f'A sample of {len(boxes)} of ' if len(boxes) < len(every_box) else ''
    lines = [f'{sampled}{len(every_box)} objects, in images of up to {side} pixels, {rule.description}', '']
    lines.append(f'{"anchors":8} {"fit none":>9} {"mean fit":>9}  positives per object at strides {strides}')
    lines += [_row(name, fit) for name, fit in fits.items()]
    if _unmatched(fits['fitted']) > _unmatched(fits['current']):
        lines += ['', 'The fitted anchors leave more objects without a fit, so the current ones are the better choice.']
    places = [f'{head_name}.anchor_generator']
    if is_cross_grid and not own_head:
        places.append(f'train_cfg.{"rpn." if head_name == "rpn_head" else ""}assigner.prior_generator')
    return AnchorReport('\n'.join(lines), generators['fitted'], places, replaces='anchor_generator' in head)


def _unmatched(fit: Fit) -> float:
    return float((fit.positives.sum(1) == 0).float().mean())


def _row(name: str, fit: Fit) -> str:
    by_level = fit.positives.float().mean(0)
    counts = ' + '.join(f'{count:.2f}' for count in by_level.tolist())
    return f'{name:8} {_unmatched(fit):9.1%} {fit.best.mean():9.2f}  {counts} = {by_level.sum():.2f}'


def _share_out(anchors: list[Size], strides: list[int]) -> list[list[Size]]:
    """The smallest anchors go to the finest level, in whichever order the levels come."""
    per_level = len(anchors) // len(strides)
    starts = [per_level * sorted(strides).index(stride) for stride in strides]
    return [anchors[start : start + per_level] for start in starts]


def _anchor_sizes(generator: dict) -> Tensor:
    corners = torch.cat(TASK_UTILS.build(dict(generator)).base_anchors)
    return corners[:, 2:] - corners[:, :2]


def _training_boxes(cfg: Config) -> tuple[Tensor, int]:
    """The boxes after the pipeline's last resizing, at its largest scale, and the longest side of the images."""
    resizings = [step for _, step in sections(cfg.train_dataloader) if resize_scales(step)]
    scale = max(resize_scales(resizings[-1]), key=math.prod) if resizings else None
    file = innermost_dataset(cfg.train_dataloader)['ann_file'] or innermost_dataset(cfg.test_dataloader)['ann_file']
    coco = read_coco(Path(file))
    factors, side = {}, 0
    for image in coco.images:
        width, height = image.width, image.height
        if scale:
            width, height = rescale_size((width, height), scale) if resizings[-1].get('keep_ratio') else scale
        factors[image.id] = [max(width, 1) / image.width, max(height, 1) / image.height] * 2
        side = max(side, int(width), int(height))
    objects = [annotation for annotation in coco.annotations if not annotation.iscrowd]
    if not objects:
        raise ValueError('The data has no objects to fit anchors to.')
    boxes = torch.tensor([one.bbox for one in objects]) * torch.tensor([factors[one.image_id] for one in objects])
    return torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], dim=1), side
