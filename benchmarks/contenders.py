"""The detectors that are timed against each other. Stock FPN comes first: it is the baseline."""

from collections.abc import Sequence
from pathlib import Path

from mmengine import Config

from mmdet_augfpn.config import load_config, use_dataset
from mmdet_augfpn.config.walking import sections

from .plain import from_stock_parts

STOCK, PLAIN = 'Stock FPN', 'AugFPN, stock parts'
NO_GRAPHS = 'AugFPN, no CUDA graphs'
STOCK_CONFIGS = dict(r50='mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py')


def contenders(model: str, data: Path, triton: bool, others: Sequence[str] = ()) -> dict[str, Config]:
    """The forms of the zoo's `faster_rcnn_augfpn_{model}`; with `triton`, also without what a GPU adds by default.

    `others` are further configs, by their paths or their names in the zoo.
    """
    fpn, augfpn = load_config(f'faster_rcnn_fpn_{model}'), load_config(f'faster_rcnn_augfpn_{model}')
    stock = load_config(STOCK_CONFIGS[model]) if model in STOCK_CONFIGS else from_stock_parts(fpn)
    stock.model.backbone.init_cfg = fpn.model.backbone.init_cfg  # the same weights, from the same place
    configs = {
        STOCK: stock,
        'FPN, faster modules': fpn,
        PLAIN: from_stock_parts(augfpn),
        'AugFPN': augfpn,
    }
    if triton:
        configs |= {NO_GRAPHS: augfpn, 'AugFPN, no Triton pooling': _without_kernel(augfpn)}
    configs |= {Path(name).stem: load_config(name) for name in others}
    return {name: use_dataset(load_config(cfg, {'randomness.seed': 0}), data) for name, cfg in configs.items()}


def _without_kernel(cfg: Config) -> Config:
    cfg = load_config(cfg)
    for _, section in sections(cfg.model):
        if section.get('type') in ('FastRoIExtractor', 'SoftRoIExtractor', 'TwoViewRoIExtractor'):
            section['triton'] = False
    return cfg
