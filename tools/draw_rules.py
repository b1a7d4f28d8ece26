#!/usr/bin/env python
"""Draws docs/images/rules.png: the cells that one box activates under each rule."""

from pathlib import Path

import torch
from mmengine.registry import init_default_scope

from mmdet_augfpn.models.dense_heads.cross_grid_head import DEFAULT_ANCHORS
from mmdet_augfpn.models.task_modules import YOLOv5CrossGridAssigner
from mmdet_augfpn.pictures.cells import draw_level
from mmdet_augfpn.pictures.figures import figure

RULES = {'YOLOv3': (1, 'best_iou'), 'cross-grid, 3 cells': (3, 'ratio'), 'cross-grid, 4 cells': (4, 'ratio')}

if __name__ == '__main__':
    init_default_scope('mmdet')
    with figure(Path(__file__).parents[1] / 'docs/images/rules.png', 7.5, 7.8) as canvas:
        for row, (name, (cells, match)) in zip(canvas.subplots(3, 3), RULES.items()):
            assigner = YOLOv5CrossGridAssigner(DEFAULT_ANCHORS, num_cells=cells, anchor_match=match)
            for level, axes in enumerate(row):
                draw_level(axes, torch.tensor([[41.0, 49, 93, 99]]), assigner, [(20, 20), (10, 10), (5, 5)], level)
                axes.set(xlim=(0, 144), ylim=(144, 0), aspect='equal')
            row[0].set_ylabel(name, size=12)
