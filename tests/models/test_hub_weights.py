from unittest.mock import Mock

import pytest
import torch
import torchvision
from helpers import close
from mmdet.registry import MODELS
from safetensors.torch import save_file


def loaded(source, folder, **backbone):
    for norm in (m for m in source.modules() if isinstance(m, torch.nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 1.0)
    save_file(source.eval().state_dict(), folder / 'model.safetensors')
    model = MODELS.build(
        dict(**backbone, init_cfg=dict(type='HubWeights', checkpoint=str(folder / 'model.safetensors')))
    )
    model.init_weights()
    model.eval()
    return model


@pytest.mark.parametrize('kind', ['MobileNetV2', 'FastMobileNetV2'])
def test_mobilenet_has_timms_features(kind, tmp_path):
    source, x = pytest.importorskip('timm').create_model('mobilenetv2_100'), torch.randn(1, 3, 64, 64)
    close(loaded(source, tmp_path, type=kind)(x)[-1], source.forward_features(x), 1e-3)


def test_resnet_has_torchvisions_features(tmp_path):
    source, x = torchvision.models.resnet18(), torch.randn(1, 3, 64, 64)
    close(
        loaded(source, tmp_path, type='FastResNet', depth=18)(x)[-1],
        torch.nn.Sequential(*source.children())[:-2](x),
        1e-3,
    )


def test_a_load_that_misses_weights_is_an_error(tmp_path):
    with pytest.raises(ValueError, match='lacks .* such as layer1.2'):
        loaded(torchvision.models.resnet18(), tmp_path, type='ResNet', depth=34)


def test_a_download_that_fails_says_how_to_do_without(monkeypatch):
    monkeypatch.setattr('huggingface_hub.hf_hub_download', download := Mock(side_effect=ConnectionError('no network')))
    model = MODELS.build(
        dict(type='ResNet', depth=18, base_channels=2, init_cfg=dict(type='HubWeights', checkpoint='a/b'))
    )
    with pytest.raises(OSError, match='a/b .*no network.*init_cfg.checkpoint'):
        model.init_weights()
    download.assert_called_once_with('a/b', 'model.safetensors')
