"""Loads and rewrites configs. Every function returns a new config and leaves its input as it was."""

from .backbone import with_backbone
from .dataset import use_dataset
from .finding import config_path, load_config, zoo_config
from .override import write_override
from .swap import PARTS, swap_in_augfpn, swap_with_report

__all__ = [
    'PARTS',
    'config_path',
    'load_config',
    'write_override',
    'swap_in_augfpn',
    'swap_with_report',
    'use_dataset',
    'with_backbone',
    'zoo_config',
]
