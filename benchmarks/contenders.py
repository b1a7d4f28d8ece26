"""The detectors that are timed against each other. Stock FPN comes first: it is the baseline."""

from collections.abc import Sequence
from pathlib import Path

from mmengine import Config

from mmdet_augfpn.config import load_config, use_dataset

from .plain import from_stock_parts

STOCK, PLAIN = 'Stock FPN', 'AugFPN, stock parts'
SWITCHES = {'AugFPN, Triton': ['AUGFPN_TRITON'], 'AugFPN, Triton and graphs': ['AUGFPN_TRITON', 'AUGFPN_CUDA_GRAPHS']}
"""The environment variables that are 1 while these contenders run."""
STOCK_CONFIGS = dict(r50='mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py')


def contenders(model: str, data: Path, triton: bool, others: Sequence[str] = ()) -> dict[str, Config]:
    """The forms of the zoo's `faster_rcnn_augfpn_{model}`; with `triton`, also those of `SWITCHES`.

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
        configs |= dict.fromkeys(SWITCHES, augfpn)
    configs |= {Path(name).stem: load_config(name) for name in others}
    return {name: use_dataset(load_config(cfg, {'randomness.seed': 0}), data) for name, cfg in configs.items()}
