"""Puts one of timm's models in place of a config's backbone."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.registry import DefaultScope
from torch.nn.modules.batchnorm import _BatchNorm

from ..models.backbones import TimmBackbone
from ..models.backbones.timm_models import PREFIX, pretrained_settings
from .finding import import_plugin, load_config
from .walking import detector_of, drop_pretrained_weights, sections, type_of

PROBE_SIDE = 128
_POSITION_TABLES = ('pos_embed', 'cls_token', 'reg_token', 'relative_position_bias_table')


class _Role(NamedTuple):
    """What a backbone does for its detector: the maps that it gives, and how much of it learns."""

    strides: tuple[int, ...]
    channels: list[int]
    frozen_stages: int
    norm_eval: bool


def with_backbone(cfg: Config | str | Path, name: str) -> Config:
    """A copy of `cfg` on the pretrained model 'timm/NAME'. Nothing is downloaded until training starts.

    It gives the levels that the old backbone gave, and is frozen as far. The neck's channels, the normalisation of
    the images and the optimiser's keys follow.

    Raises:
        ValueError: timm is missing or has no such model, the model has no feature maps, or the config no neck for them.
    """
    if not name.startswith(PREFIX):
        raise ValueError(f'A backbone is named timm/NAME, such as timm/convnext_atto, and not {name!r}.')
    cfg, pretrained = load_config(cfg), pretrained_settings(name.removeprefix(PREFIX))
    import_plugin(cfg)
    detector = detector_of(cfg.model)
    neck = next((section for _, section in sections(detector.get('neck')) if 'in_channels' in section), None)
    if not isinstance(detector.get('backbone'), dict) or neck is None or type_of(neck) == 'SSDNeck':
        raise ValueError('Another backbone needs a neck that takes any channels, such as an FPN. This config has none.')

    in_channels = detector.backbone.get('in_channels', 3)
    with torch.random.fork_rng(devices=[]):
        old = _role_of(detector.backbone, in_channels)
        settings: dict = dict(model_name=pretrained['full_name'], strides=old.strides)
        settings |= dict(frozen_stages=old.frozen_stages, norm_eval=old.norm_eval)
        settings |= dict(in_channels=in_channels) if in_channels != 3 else {}
        new = TimmBackbone(**settings)
    weights = dict(type='TimmWeights', checkpoint=PREFIX + pretrained['full_name'])
    detector.backbone = dict(type='TimmBackbone', **settings, init_cfg=weights)
    neck.in_channels = _in_the_necks_order(neck.in_channels, old.channels, new.out_channels)
    _set_preprocessing(cfg.model, pretrained if in_channels == 3 else {}, max(old.strides))
    _set_optimiser_keys(cfg.get('optim_wrapper') or {}, [name for name, _ in new.named_parameters()])
    return cfg


def _role_of(settings: dict, in_channels: int) -> _Role:
    """Found by running it, since each backbone has its own words for these things."""
    drop_pretrained_weights(settings)
    with DefaultScope.overwrite_default_scope('mmdet'), torch.enable_grad():
        backbone = MODELS.build(settings)
        backbone.train()
        maps = backbone(torch.zeros(2, in_channels, PROBE_SIDE, PROBE_SIDE))
    strides = tuple(round(PROBE_SIDE / one.shape[-1]) for one in maps)
    frozen_stride = max((stride for stride, one in zip(strides, maps) if not one.requires_grad), default=1)
    has_live_norms = any(isinstance(layer, _BatchNorm) and layer.training for layer in backbone.modules())
    frozen_stages = frozen_stride.bit_length() - 2  # 1 for a stride of 4
    return _Role(strides, [one.shape[1] for one in maps], frozen_stages, not has_live_norms)


def _in_the_necks_order(taken: int | list[int], old: list[int], new: list[int]) -> int | list[int]:
    """YOLO's neck lists the coarsest level first, and a neck of one level has a plain number."""
    if isinstance(taken, int):
        return new[-1]
    is_coarsest_first = list(taken) != old and list(taken) == old[::-1]
    return new[::-1] if is_coarsest_first else new


def _set_preprocessing(model: Any, pretrained: dict, coarsest_stride: int) -> None:
    model.data_preprocessor = model.get('data_preprocessor') or dict(type='DetDataPreprocessor')
    for path, section in sections(model):
        if path.endswith('data_preprocessor') and 'data_preprocessor' not in section:
            section['pad_size_divisor'] = max(section.get('pad_size_divisor', 1), coarsest_stride)
            if 'mean' in pretrained:
                section.update({key: [round(255 * value, 3) for value in pretrained[key]] for key in ('mean', 'std')})
                section['bgr_to_rgb'] = True
                section.pop('rgb_to_bgr', None)


def _set_optimiser_keys(wrapper: dict, parameters: list[str]) -> None:
    """The whole backbone's rate stays. Rules for the old one's layers go, and position tables do not decay."""
    if 'LearningRateDecay' in str(wrapper.get('constructor')):  # it knows the layers of MMPretrain's ConvNeXt only
        del wrapper['constructor']
        wrapper['paramwise_cfg'] = {}
    keys = (wrapper.get('paramwise_cfg') or {}).get('custom_keys') or {}
    kept = {key: rule for key, rule in keys.items() if not key.startswith('backbone.') or key == 'backbone.'}
    whole = kept.get('backbone') or kept.get('backbone.') or {}
    tables = [table for table in _POSITION_TABLES if any(table in name for name in parameters)]
    if (new := kept | {table: dict(whole, decay_mult=0.0) for table in tables}) != keys:
        wrapper['paramwise_cfg'] = dict(wrapper.get('paramwise_cfg') or {}, custom_keys=new)
