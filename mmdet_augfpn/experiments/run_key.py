"""Names a run by all that decides its result, so that a stale one is never taken for it."""

import hashlib
import json
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from mmdet.registry import DATASETS
from mmengine import Config

from ..config.finding import config_errors
from ..config.registered import DATA_REGISTRIES, MODEL_REGISTRIES, is_stock, registered
from ..config.walking import sections
from ..engine import device


def run_key(cfg: Config) -> str:
    """Changes with the config, the data, the starting weights, the code and the device.

    Prepared annotations hold a digest of their images. A config's own data is read for its objects and images.
    """
    settings = cfg.to_dict()
    for _, section in sections(settings):
        for key in {'ann_file', 'load_from', 'checkpoint'} & section.keys():
            if isinstance(section[key], str) and Path(section[key]).is_file():
                section[key] = _digest([Path(section[key])])
    versions = [import_module(name).__version__ for name in ('torch', 'mmengine', 'mmcv', 'mmdet')]
    loaders = [cfg.get(f'{split}_dataloader') for split in ('train', 'val')]
    with config_errors(cfg.filename):
        own_data = [_contents(one) for _, one in sections(loaders) if 'ann_file' in one and 'source' not in one]
    everything = [settings, own_data, versions, _digest(_source_files(cfg)), device()]
    return hashlib.sha256(json.dumps(everything, sort_keys=True, default=repr).encode()).hexdigest()[:12]


def _contents(dataset_config: dict) -> str:
    """A digest of its records, and of the size and the time of each image."""
    dataset, digest = DATASETS.build(dict(dataset_config, serialize_data=False)), hashlib.sha256()
    for index in range(len(dataset)):
        record = dataset.get_data_info(index)
        image = Path(record.get('img_path') or '')
        state = (image.stat().st_size, image.stat().st_mtime_ns) if image.is_file() else None
        digest.update(repr((record, state)).encode(errors='replace'))
    return digest.hexdigest()


def _source_files(cfg: Config) -> list[Path]:
    """Ours, and those of the user's modules that the config imports or builds."""
    imports = (cfg.get('custom_imports') or {}).get('imports') or []
    kinds = [
        registered(section.get('type'), MODEL_REGISTRIES + DATA_REGISTRIES) for _, section in sections(cfg.to_dict())
    ]
    names = {'mmdet_augfpn', *([imports] if isinstance(imports, str) else imports)}
    names |= {kind.__module__ for kind in kinds if kind and not is_stock(kind)}
    return [file for name in sorted(names) for file in _files_of(sys.modules.get(name))]


def _files_of(module: ModuleType | None) -> list[Path]:
    if folders := getattr(module, '__path__', None):
        return sorted(file for folder in folders for file in Path(folder).rglob('*.py'))
    return [Path(file)] if (file := getattr(module, '__file__', None)) else []


def _digest(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()
