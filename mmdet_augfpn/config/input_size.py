"""Changes the size at which a config sees its images, in all its pipelines alike."""

import math
from typing import Any, NamedTuple

from mmengine import Config

from .finding import load_config
from .input_fit import resize_scales
from .walking import pipeline_of, sections, type_of

COARSEST_STRIDE = 32
_WITH_PIPELINES = ('train_dataloader', 'val_dataloader', 'test_dataloader', 'tta_pipeline', 'custom_hooks')
_SIZES_OF_CANVASES = ('img_scale', 'size', 'crop_size', 'border', 'random_size_range')


class _Factors(NamedTuple):
    long: float
    short: float


def with_image_size(cfg: Config, size: int) -> Config:
    """A copy of `cfg` that tests with the longer side of each image at `size`.

    Every size in training changes in proportion, so objects look as much larger or smaller there as they did before.
    """
    if size < COARSEST_STRIDE:
        raise ValueError(f'--imgsz must be at least {COARSEST_STRIDE}, not {size}.')
    cfg = load_config(cfg)
    steps = [step for _, step in sections(pipeline_of(cfg, 'test')) if resize_scales(step)]
    if not steps:
        raise ValueError("--imgsz needs a step in the config's test pipeline that resizes to a given scale.")
    scale = resize_scales(steps[0])[0]
    # A limit on the shorter side, as the 800 in (1333, 800), grows to `size` too, or it would be the one to count.
    factors = _Factors(size / max(scale), size / (min(scale) if steps[0].get('keep_ratio') else max(scale)))
    for _, step in sections([*map(cfg.get, _WITH_PIPELINES), cfg.model.get('data_preprocessor')]):
        if type_of(step) not in ('', 'ObjectCrop'):  # that crop is fitted to the objects
            _scale_step(step, factors)
    return cfg


def _scale_step(step: dict, factors: _Factors) -> None:
    for key in {'scale', 'scales'} & step.keys():
        if resize_scales(step):
            step[key] = _scaled_limits(step[key], factors)
    is_in_pixels = not step.get('crop_type', '').startswith('relative')
    for key in _SIZES_OF_CANVASES:
        if step.get(key) and is_in_pixels:
            is_an_input = key == 'size' or 'Pad' in type_of(step)  # some necks take only what halves evenly
            step[key] = _scaled_pixels(step[key], factors.short, COARSEST_STRIDE if is_an_input else 1)


def _scaled_limits(scale: Any, factors: _Factors) -> Any:
    """For one number, a pair or a list of pairs."""
    if isinstance(scale, int):
        return round(scale * factors.long)
    if not isinstance(scale[0], int | float):
        return [_scaled_limits(one, factors) for one in scale]
    long, short = round(max(scale) * factors.long), round(min(scale) * factors.short)
    return (long, short) if scale[0] >= scale[1] else (short, long)


def _scaled_pixels(pixels: Any, factor: float, multiple: int) -> Any:
    if isinstance(pixels, list | tuple):
        return type(pixels)(_scaled_pixels(one, factor, multiple) for one in pixels)
    return multiple * math.ceil(round(pixels * factor) / multiple)
