"""timm's models as backbones. Its own tiny test models stand in for the real ones, and nothing is downloaded."""

import os
import sys

import pytest
import timm
import torch
from commands import NO_VALIDATION, detected, train
from exports import small_config
from helpers import RETINA, batch, close, idle_parameters, tiny, total
from mmdet.registry import MODELS
from mmengine import Config
from safetensors.torch import save_file
from torch.nn.functional import avg_pool2d

from mmdet_augfpn import with_backbone, zoo_config
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.walking import differing_keys
from mmdet_augfpn.engine import read_checkpoint
from mmdet_augfpn.models.backbones import TimmBackbone
from mmdet_augfpn.models.backbones.tiles import in_tiles


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*args, **kwargs):
        raise ConnectionError('no network')

    monkeypatch.setattr('timm.models._builder.load_state_dict_from_hf', refuse)


def test_the_zoo_config_is_what_the_option_makes():
    made = with_backbone('faster_rcnn_augfpn_mobilenetv2_quick', 'timm/convnext_atto')
    written = load_config(zoo_config('faster_rcnn_augfpn_convnext_atto_quick'))
    assert differing_keys(made.to_dict(), written.to_dict()) == ['earlier_recipe']
    with pytest.raises(FileNotFoundError, match='no config faster. It has: .*faster_rcnn_fpn_r50'):
        zoo_config('faster')


@pytest.mark.parametrize(
    'config, name, channels, frozen_stages, norm_eval',
    [
        (lambda: tiny(RETINA), 'test_vit', [64] * 4, 1, True),
        (lambda: 'yolo_crossgrid_mobilenetv2', 'test_efficientnet_gn', [64, 48, 32], -1, False),
    ],
)
def test_the_detector_follows(config, name, channels, frozen_stages, norm_eval):
    old = load_config(config(), {'model.data_preprocessor.bgr_to_rgb': False})
    keys = {'backbone': dict(lr_mult=0.3), 'backbone.layer1': dict(lr_mult=0), 'neck': dict(lr_mult=2)}
    old.optim_wrapper.paramwise_cfg = dict(custom_keys=keys)
    cfg = with_backbone(old, f'timm/{name}')
    assert old.model.backbone.type != 'TimmBackbone' and cfg.model.neck.in_channels == channels
    assert (cfg.model.backbone.frozen_stages, cfg.model.backbone.norm_eval) == (frozen_stages, norm_eval)
    pixels = cfg.model.data_preprocessor
    bare = with_backbone(load_config(old, {'model.data_preprocessor.pad_size_divisor': 1}), f'timm/{name}')
    assert bare.model.data_preprocessor.pad_size_divisor == 32
    assert pixels.mean == pixels.std == [127.5] * 3 and pixels.bgr_to_rgb
    rules = cfg.optim_wrapper.paramwise_cfg.custom_keys
    assert rules['neck'] == keys['neck'] and 'backbone.layer1' not in rules
    assert rules.get('pos_embed') == (dict(lr_mult=0.3, decay_mult=0) if name == 'test_vit' else None)
    model = MODELS.build(cfg.model).train()
    total(model.loss(*batch((2, 1), height=64, width=96))).backward()
    assert not idle_parameters(model)


def test_weights_maps_and_freezing_against_timms_own_model(tmp_path):
    whole = timm.create_model('test_resnet', zero_init_last=False).eval()
    save_file(whole.state_dict(), file := str(tmp_path / 'model.safetensors'))
    settings = dict(strides=(8, 16), frozen_stages=1, norm_eval=False)
    backbone = TimmBackbone('test_resnet', **settings, init_cfg=dict(type='TimmWeights', checkpoint=file))
    backbone.init_weights()
    learning = {name.split('.')[1] for name, one in backbone.named_parameters() if one.requires_grad}
    assert learning == {'layer2', 'layer3'}
    assert backbone.train().body.layer2[0].bn1.training and not backbone.body.layer1[0].bn1.training
    assert not TimmBackbone('test_resnet').train().body.layer2[0].bn1.training
    images = torch.randn(1, 3, 64, 96)
    close(list(backbone.eval()(images)), whole.forward_intermediates(images, indices=(2, 3), intermediates_only=True))


def test_a_model_that_takes_one_size_sees_tiles(monkeypatch):
    images = torch.randn(2, 3, 20, 28)
    close(in_tiles(lambda tiles: [avg_pool2d(tiles, 4)], images, (8, 12))[0], avg_pool2d(images, 4))
    assert TimmBackbone('test_vit').tile is None
    monkeypatch.setattr('mmdet_augfpn.models.backbones.timm_models._ANY_SIZE', [dict(dynamic_img_size=False)])
    backbone = TimmBackbone('test_vit', strides=(8, 16, 32))
    assert backbone.tile == (160, 160) and backbone.is_resized == [True, False, True]
    assert [one.shape[2:] for one in backbone(torch.zeros(1, 3, 32, 192))] == [(4, 24), (2, 12), (1, 6)]


def test_a_model_with_its_channels_last():
    maps = TimmBackbone('test_mambaout', strides=(4,))(torch.zeros(1, 3, 32, 96))
    assert maps[0].shape == (1, 16, 8, 24) and maps[0].is_contiguous()


def test_a_checkpoint_stands_alone(mine, shapes):
    with pytest.raises(SystemExit, match='timm/test_resnet.r160_in1k .no network.*init_cfg.checkpoint'):
        train(mine, shapes, '--backbone', 'timm/test_resnet', options=NO_VALIDATION)
    save_file(timm.create_model('test_resnet').state_dict(), 'mine.safetensors')
    options = 'model.backbone.init_cfg.checkpoint=mine.safetensors', *NO_VALIDATION
    train(mine, shapes, '--backbone', 'timm/test_resnet', '--work-dir', 'run', options=options)
    assert 'backbone.body.conv1.0.weight' in read_checkpoint('run/epoch_1.pth').weights
    os.remove('mine.safetensors')
    detected('run/epoch_1.pth', shapes / 'images/val_001.jpg', out='found')


@pytest.mark.parametrize(
    'name, message',
    [
        ('resnet18', 'named timm/NAME'),
        ('timm/convnext_ato', 'nearest are convnext_atto'),
        ('timm/hf-hub:somebody/model', 'has no model'),
        ('timm/resnet18.mine', "no weights 'mine'.*resnet18.a1_in1k"),
        ('timm/resnet18', 'needs a neck'),
    ],
)
def test_refusals(name, message):
    with pytest.raises(ValueError, match=message):
        with_backbone(small_config(), name)


def test_a_missing_timm_gets_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, 'timm', None)
    with pytest.raises(ValueError, match=r'pip install "mmdet-augfpn\[timm\]"'):
        TimmBackbone('test_resnet')


def test_a_grey_model_of_one_level_with_rules_for_its_old_layers():
    backbone = dict(type='ResNet', depth=18, base_channels=2, in_channels=1, out_indices=(2,), norm_eval=False)
    model = dict(backbone=backbone, neck=dict(type='DilatedEncoder', in_channels=8))
    wrapper = dict(constructor='LearningRateDecayOptimizerConstructor', paramwise_cfg=dict(decay_rate=0.9))
    cfg = with_backbone(Config(dict(model=model, optim_wrapper=wrapper)), 'timm/test_resnet')
    assert (cfg.model.backbone.in_channels, cfg.model.backbone.strides) == (1, (16,))
    assert [cfg.model.neck.in_channels] == MODELS.build(cfg.model.backbone).out_channels
    assert cfg.model.data_preprocessor == dict(type='DetDataPreprocessor', pad_size_divisor=16)
    assert cfg.optim_wrapper == dict(paramwise_cfg={}) and cfg.custom_imports.imports == ['mmdet_augfpn']
