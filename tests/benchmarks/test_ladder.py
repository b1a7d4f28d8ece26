"""Each rung of docs/results.md changes what its row says, and nothing else."""

from itertools import pairwise

from helpers import ROOT

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.accelerate import FASTER
from mmdet_augfpn.config.walking import differing_keys, sections, value_at

RUNGS = [*sorted((ROOT / 'benchmarks/ladder').glob('*.py')), 'faster_rcnn_fpn_mobilenetv2_quick']
EXPERIMENT = ('model', 'optim_wrapper', 'param_scheduler', 'train_dataloader', 'val_dataloader')


def test_a_change_at_a_time():
    configs = [{key: cfg.to_dict()[key] for key in EXPERIMENT} for cfg in map(load_config, RUNGS)]
    modules, heads, optimiser, crops = (differing_keys(*pair) for pair in pairwise(configs))
    assert all(FASTER[value_at(configs[0], key)] == value_at(configs[1], key) for key in modules)
    assert not any(section.get('type') in FASTER.values() for _, section in sections(configs[0]))
    assert {key.split('.')[0] for key in heads} == {'model'}
    assert {key.split('.')[0] for key in optimiser} == {'optim_wrapper'}
    assert all(key.startswith(('train_dataloader', 'val_dataloader', 'model.test_cfg.rcnn')) for key in crops)
