#!/usr/bin/env python
"""Measures every config in configs/, and rewrites metafile.yml and the table in configs/README.md."""

import re

import torch
import yaml
from mmdet.registry import MODELS
from mmdet.testing import demo_mm_inputs
from mmengine.registry import init_default_scope
from torch.utils.flop_counter import FlopCounterMode

from mmdet_augfpn.config.finding import ZOO, load_config
from mmdet_augfpn.config.walking import sections, type_of
from mmdet_augfpn.models import is_auxiliary
from mmdet_augfpn.tables import markdown_table

BASELINES = {  # where the baseline's name is not the config's with fpn for augfpn
    'faster_rcnn_augfpn_r101': 'mmdet::faster_rcnn/faster-rcnn_r101_fpn_1x_coco.py',
    'faster_rcnn_augfpn_x101': 'mmdet::faster_rcnn/faster-rcnn_x101-32x4d_fpn_1x_coco.py',
    'faster_rcnn_augfpn_convnext_atto_quick': 'faster_rcnn_augfpn_mobilenetv2_quick',
    'faster_rcnn_augfpn_crossgrid_r50': 'faster_rcnn_augfpn_r50',
    'faster_rcnn_augfpn_sizerule_mobilenetv2_quick': 'faster_rcnn_augfpn_mobilenetv2_quick',
    'mask_rcnn_augfpn_r50': 'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py',
    'cascade_rcnn_augfpn_r50': 'mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py',
    'retinanet_augfpn_r50': 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py',
    'fcos_augfpn_r50': 'mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py',
    'yolo_crossgrid_augfpn_mobilenetv2': 'yolo_crossgrid_mobilenetv2',
    'yolo_crossgrid_mobilenetv2': 'mmdet::yolo/yolov3_mobilenetv2_8xb24-ms-416-300e_coco.py',
    'yolo_crossgrid_mobilenetv2_quick': 'yolo_v3rule_mobilenetv2_quick',
}


def baseline(name: str) -> str:
    if name.startswith('ablation'):
        return 'faster_rcnn_fpn_r50'
    return BASELINES.get(name) or (name.replace('augfpn', 'fpn') if 'augfpn' in name else '')


@torch.no_grad()
def measure(name: str) -> tuple[int, int, str]:
    """Parameters and multiply-adds of inference, and the input's size."""
    cfg = load_config(name)
    scale = next(step['scale'] for _, step in sections(cfg.test_dataloader) if type_of(step) == 'Resize')
    height, width = (-(-side // 32) * 32 for side in sorted(scale))
    torch.manual_seed(0)
    model = MODELS.build(cfg.model).eval()
    data = model.data_preprocessor(demo_mm_inputs(1, [[3, height, width]]))
    with FlopCounterMode(display=False) as counter:
        model(data['inputs'] * 0.01, data['data_samples'], mode='tensor')
    parameters = sum(p.numel() for key, p in model.named_parameters() if not is_auxiliary(key))
    return parameters, counter.get_total_flops() // 2, f'{height}x{width}'


def main() -> None:
    init_default_scope('mmdet')
    rows, models = [], []
    for name in sorted(path.stem for path in ZOO.glob('*.py')):
        parameters, flops, size = measure(name)
        compare = f'`{baseline(name)}`' if baseline(name) else ''
        rows.append([f'[{name}]({name}.py)', f'{parameters / 1e6:.1f}', f'{flops / 1e9:.1f}', size, compare])
        facts = {'Parameters': parameters, 'FLOPs': flops, 'Input Size': size}
        models.append(
            {'Name': name, 'In Collection': 'mmdet-augfpn', 'Config': f'configs/{name}.py', 'Metadata': facts}
        )
    paper = dict(
        Title='AugFPN: Improving Multi-scale Feature Learning for Object Detection',
        URL='https://arxiv.org/abs/1912.05384',
    )
    collection = dict(Name='mmdet-augfpn', Paper=paper, README='configs/README.md')
    (ZOO / 'metafile.yml').write_text(yaml.safe_dump(dict(Collections=[collection], Models=models), sort_keys=False))
    listing = markdown_table(['Config', 'Parameters, M', 'GFLOPs', 'Input', 'Compare it with'], rows)
    (ZOO / 'README.md').write_text(re.sub(r'\| Config \|.*\n(\|.*\n)*', listing, (ZOO / 'README.md').read_text()))


if __name__ == '__main__':
    main()
