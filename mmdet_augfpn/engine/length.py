"""Sets a run's length in passes over its data."""

import math
from collections.abc import Collection

from mmdet.registry import DATASETS
from mmengine import Config
from mmengine.dist import get_world_size
from mmengine.registry import DefaultScope

from ..config import load_config
from ..config.length import counts_epochs, with_length
from ..config.walking import sections, type_of
from .data_checks import check_data_is_there
from .devices import join_ranks
from .time_limit import minutes_of


def with_epochs(cfg: Config, epochs: int, held: Collection[str] = ()) -> Config:
    """A copy of `cfg` that trains for `epochs`, also if it counts in steps. `held` is as in `with_length`."""
    if epochs < 1:
        raise ValueError(f'--epochs must be at least 1, not {epochs}.')
    if minutes_of(cfg):
        raise ValueError('This config trains by the clock, so its length is set with --minutes.')
    cfg = load_config(cfg)
    for _, dataset in sections(cfg.get('train_dataloader')):
        if type_of(dataset) == 'RepeatDataset':  # or an epoch would be several passes
            dataset['times'] = 1
    return with_length(cfg, epochs if counts_epochs(cfg) else epochs * _steps_an_epoch(cfg), held)


def _steps_an_epoch(cfg: Config) -> int:
    check_data_is_there(cfg, 'train')
    join_ranks(cfg)
    with DefaultScope.overwrite_default_scope('mmdet'):
        images = len(DATASETS.build(cfg.train_dataloader.dataset))
    return math.ceil(images / (cfg.train_dataloader.get('batch_size', 1) * get_world_size()))
