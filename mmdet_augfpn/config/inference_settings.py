"""The settings that may change after training: thresholds, limits, the test size, and augmentation."""

from copy import deepcopy
from typing import Any

from mmengine import Config

from .finding import load_config
from .text import config_text, parse_config_text
from .walking import detector_of, differing_keys, innermost_dataset, leaves, pipeline_of, sections, type_of


def describe_test_settings(cfg: Config) -> str:
    """As text, for a checkpoint to remember."""
    return config_text(_test_settings(cfg.to_dict()))


def _test_settings(cfg: Any) -> dict:
    return dict(test_cfg=detector_of(cfg['model']).get('test_cfg') or {}, pipeline=pipeline_of(cfg, 'test'))


def keep_trained_test_settings(cfg: Config, written: str, trained: dict) -> None:
    """Gives `cfg`, in place, the `trained` config's number for each setting that it still has as `written`.

    Options and --data change settings for a run, and not in its config file. What that file said then, it is not
    asking for now.
    """
    _keep_numbers(_test_settings(cfg), parse_config_text(written), _test_settings(trained))


def _keep_numbers(now: Any, then: object, trained: object) -> None:
    if isinstance(now, dict) and isinstance(then, dict) and isinstance(trained, dict):
        for key, value in trained.items():
            if _is_numbers(value) and not differing_keys(now.get(key), then.get(key)):
                now[key] = value
            else:
                _keep_numbers(now.get(key), then.get(key), value)
    elif isinstance(now, list) and isinstance(then, list) and isinstance(trained, list):
        for steps in zip(now, then, trained):
            if len({type_of(step) for step in steps if isinstance(step, dict)}) == 1:
                _keep_numbers(*steps)


def _is_numbers(value: object) -> bool:
    return all(map(_is_numbers, value)) if isinstance(value, list | tuple) else isinstance(value, int | float)


def changed_test_settings(cfg: Config, trained: dict) -> list[str]:
    """'KEY = VALUE' for each number that differs from the `trained` config's."""
    now, before = leaves(_test_settings(cfg)), leaves(_test_settings(trained))
    return [f'{key} = {value}' for key, value in now.items() if _is_numbers(value) and before.get(key, value) != value]


def with_tta(cfg: Config) -> Config:
    """Test-time augmentation: the config's `tta_model` and `tta_pipeline`, or else a horizontal flip."""
    cfg = load_config(cfg)
    if 'tta_model' not in cfg and any(section.get('mask_head') for _, section in sections(cfg.model)):
        raise ValueError('--tta merges boxes only, and this model predicts masks.')
    dataset = innermost_dataset(cfg.test_dataloader)
    meta = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'flip', 'flip_direction')
    flips = [[dict(type='RandomFlip', prob=p) for p in (1.0, 0.0)], [dict(type='PackDetInputs', meta_keys=meta)]]
    dataset.pipeline = cfg.get('tta_pipeline') or [*dataset.pipeline[:-1], dict(type='TestTimeAug', transforms=flips)]
    limits = detector_of(cfg.model).get('test_cfg') or {}
    most = max(100, (limits.get('rcnn') or limits).get('max_per_img', 0))
    merge = dict(type='DetTTAModel', tta_cfg=dict(nms=dict(type='nms', iou_threshold=0.5), max_per_img=most))
    cfg.model = dict(cfg.get('tta_model', merge), module=deepcopy(cfg.model))
    return cfg
