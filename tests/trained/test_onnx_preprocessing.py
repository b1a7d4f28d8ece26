"""The graph's way from a picture to the network's input, against the config's own pipeline."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import close
from mmdet.registry import MODELS
from mmengine import Config

from mmdet_augfpn.trained.inputs import InputMaker, as_loaded
from mmdet_augfpn.trained.onnx.preprocessing import Preprocessing

FIT, STRETCH = dict(type='Resize', scale=(67, 40), keep_ratio=True), dict(type='Resize', scale=(50, 30))
COLOUR = dict(mean=[10, 100, 200], std=[1, 2, 3])
pytestmark = pytest.mark.filterwarnings('ignore::torch.jit.TracerWarning')


def model_with(steps, loading=(), channels=3, **preprocessor):
    pipeline = [dict(loading, type='LoadImageFromFile'), *steps, dict(type='PackDetInputs')]
    cfg = Config(
        dict(model=dict(backbone=dict(in_channels=channels)), test_dataloader=dict(dataset=dict(pipeline=pipeline)))
    )
    return SimpleNamespace(cfg=cfg, data_preprocessor=MODELS.build(dict(type='DetDataPreprocessor') | preprocessor))


@pytest.mark.parametrize(
    'steps, settings',
    [
        ([FIT], dict(COLOUR, bgr_to_rgb=True, pad_size_divisor=32, pad_value=7)),
        ([STRETCH], dict(COLOUR, loading=dict(to_float32=True))),
        ([FIT], dict(loading=dict(color_type='grayscale'), channels=1, mean=[9], std=[2])),
        ([FIT, dict(type='Pad', pad_to_square=True, pad_val=dict(img=(114, 114, 114)))], COLOUR),
        ([FIT, dict(type='Pad', size=(70, 80))], {}),
        ([dict(type='Pad', size_divisor=8)], {}),
    ],
)
def test_equals_the_pipeline_at_any_size(steps, settings):
    model, random = model_with(steps, **settings), np.random.default_rng(0)
    ours = torch.jit.trace(Preprocessing(model), torch.zeros(20, 30, 3, dtype=torch.uint8), check_trace=False)
    theirs = InputMaker(model)
    for height, width in [(1, 1), (67, 134), *random.integers(3, 200, (8, 2))]:
        bgr = random.integers(256, size=(height, width, 3), dtype=np.uint8)
        expected = model.data_preprocessor(theirs.batch_of(as_loaded(bgr, theirs.loading)))
        with torch.jit.optimized_execution(False):
            images, sizes, zoom = ours(torch.from_numpy(bgr[..., ::-1].copy()))
        (sample,), error = expected['data_samples'], (images - expected['inputs']).abs()
        assert images.shape == expected['inputs'].shape and sizes.tolist() == [list(sample.img_shape)]
        assert error.max() <= 1.01 and error.mean() < (0.01 if STRETCH in steps else 0.2)
        close(zoom, torch.tensor(sample.get('scale_factor', (1.0, 1.0))[::-1]))


@pytest.mark.parametrize(
    'steps, settings, words',
    [
        ([FIT], dict(loading=dict(color_type='unchanged')), '8-bit'),
        ([FIT | dict(backend='pillow')], {}, 'bilinear'),
        ([dict(type='Resize', scale_factor=2.0)], {}, 'with a scale'),
        ([FIT, FIT], {}, 'has Resize'),
        ([dict(type='RandomFlip', prob=1.0)], {}, 'has RandomFlip'),
        ([dict(type='Pad', size_divisor=8, padding_mode='edge')], {}, 'one value'),
        ([dict(type='Pad', size_divisor=8, pad_val=dict(img=(1, 1, 3)))], {}, 'one value'),
        ([FIT], dict(type='ImgDataPreprocessor'), 'in place of DetDataPreprocessor'),
    ],
)
def test_refuses_what_it_does_not_restate(steps, settings, words):
    with pytest.raises(ValueError, match=words):
        Preprocessing(model_with(steps, **settings))
