"""Makes a config from the one that a checkpoint stores, which is a stranger's data.

MMEngine's registries import any name that they do not know, and mmcv evaluates some strings. So only the sections
that are needed are taken, and each name in them has to be one that is registered already.
"""

import os
import re
from contextlib import suppress
from copy import deepcopy
from typing import Any

from mmengine import Config
from mmengine.registry import Registry

from ..config import load_config
from ..config.finding import import_plugin
from ..config.registered import DATA_REGISTRIES, MODEL_REGISTRIES, is_stock, registered
from ..config.text import TextConfig
from ..config.walking import drop_pretrained_weights, pipeline_of
from ..engine import Checkpoint

_NAME_A_CLASS = ('type', 'resize_type', 'conv_type')
_LEFT_OUT = (
    *('init_cfg', 'backend_args', 'file_client_args'),  # these fetch from elsewhere
    *('outfile_prefix', 'format_only', 'collect_dir'),  # these write where they say
)
_ONLY_VALUES = {
    r'(nms|nms_cfg|dqs_cfg)\.type': 'nms|soft_nms',  # evaluated
    'warp_mode': r'cv2\.MOTION_[A-Z]+',
    r'roi_layer\.type': '(Simple)?RoIAlign|RoIPool|(Modulated)?DeformRoIPool(Pack)?',  # outside the registries
    r'(\w+_trans|adapt_cfg)\.type': 'conv|interpolation_conv|last_conv|dilation|offset',
    'padding_mode': 'zeros|circular|reflect|replicate|constant|edge|symmetric',
    r'\w+_file': r'(?i)(.*\.(json|jsonl|txt|csv|odgt))?',  # other formats may be unpickled
    'checkpoint|teacher_config|out_file_path|output_dir|outfile_path': '',  # run, unpickled or written to
}
"""For keys that end in a pattern, the only strings allowed."""


class NeedsConfig(ValueError):
    """The stored config names something that only the user's own config may bring."""


def stored_config(checkpoint: Checkpoint, needs_data: bool = False) -> Config:
    """The checkpoint's model and test pipeline on MMDetection's default runtime; and its test data, if that is safe.

    Raises:
        NeedsConfig: The model or the pipeline, or with `needs_data` the data, uses the user's own modules.
    """
    stored = checkpoint.config or {}
    cfg = TextConfig(load_config('mmdet::_base_/default_runtime.py').to_dict())
    _Checker(checkpoint, ()).check_scope(stored.get('default_scope'), 'default_scope')
    drop_pretrained_weights(model := deepcopy(stored['model']))
    cfg.model = _Checker(checkpoint, MODEL_REGISTRIES).checked(model, 'model')
    import_plugin(cfg)
    if not (pipeline := pipeline_of(stored, 'test')):
        return cfg
    steps = _Checker(checkpoint, DATA_REGISTRIES).checked(pipeline, 'test_dataloader.dataset.pipeline')
    sampler = dict(type='DefaultSampler', shuffle=False)
    cfg.test_dataloader = dict(batch_size=1, sampler=sampler, dataset=dict(pipeline=steps, test_mode=True))
    cfg.test_cfg = dict(type='TestLoop')
    for keys in ('test_dataloader', 'test_evaluator'), ('tta_model', 'tta_pipeline'):
        try:
            cfg.update(stored_sections(checkpoint, *keys))
        except NeedsConfig:
            if needs_data:
                raise
    return cfg


def stored_sections(checkpoint: Checkpoint, *keys: str) -> dict:
    """Those of the top-level `keys` that the stored config has, checked."""
    checker, stored = _Checker(checkpoint, DATA_REGISTRIES + MODEL_REGISTRIES), checkpoint.config or {}
    return {key: checker.checked(stored[key], key) for key in keys if stored.get(key)}


class _Checker:
    def __init__(self, checkpoint: Checkpoint, registries: tuple[Registry, ...]) -> None:
        self.checkpoint, self.registries = checkpoint, registries

    def checked(self, node: Any, path: str) -> Any:
        """A copy of `node` that is safe to build."""
        if node is None or isinstance(node, int | float):
            return node
        if isinstance(node, list | tuple):
            return type(node)(self.checked(item, f'{path}.{index}') for index, item in enumerate(node))
        if isinstance(node, str):
            return self._checked_string(node, path)
        if not isinstance(node, dict):
            raise self._refusal(path, 'code')
        self.check_scope(node.get('_scope_'), path)
        section: dict = {}
        for key, value in node.items():
            if key in ('train_cfg', 'batch_augments'):
                section[key] = None
                with suppress(NeedsConfig):  # detecting needs neither
                    section[key] = self.checked(value, f'{path}.{key}')
            elif key not in (*_LEFT_OUT, '_scope_'):
                section[key] = self.checked(value, f'{path}.{key}')
        return section

    def check_scope(self, scope: object, path: str) -> None:
        if scope not in (None, 'mmdet', 'mmengine'):
            raise self._refusal(path, f'the scope {scope!r}')

    def _checked_string(self, text: str, path: str) -> str | type:
        for ending, values in _ONLY_VALUES.items():
            if re.search(rf'\.({ending})$', path):
                if not re.fullmatch(values, text) or '://' in text:
                    raise self._refusal(path, repr(text))
                return text
        if path.rpartition('.')[2] in _NAME_A_CLASS:
            return self._checked_name(text, path)
        is_a_word = re.fullmatch(r'[\w.+\- ]*', text) and not os.path.isfile(text)
        if '://' in text or (path.startswith(('model.', 'tta_model.')) and not is_a_word):  # a model reads no file
            raise self._refusal(path, repr(text))
        return text

    def _checked_name(self, name: str, path: str) -> str | type:
        kind = registered(name, self.registries)
        if kind is None or (is_stock(kind) and name in self.checkpoint.stamp.get('own_types', ())):
            raise self._refusal(path, f'{name!r}, a class that is not registered here')
        return kind if '.' in name else name  # given a dotted name, MMEngine would import its first part

    def _refusal(self, path: str, what: str) -> NeedsConfig:
        return NeedsConfig(
            f'{self.checkpoint.name} needs your own modules or settings: {path} is {what:.200}. Nothing that a '
            'checkpoint names is imported or run, so pass the config that it was trained with, as CONFIG.'
        )
