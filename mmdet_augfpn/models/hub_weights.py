"""ImageNet weights from the Hugging Face hub."""

import re

from mmdet.models.backbones import MobileNetV2
from mmengine.registry import WEIGHT_INITIALIZERS
from safetensors.torch import load_file
from torch import nn


def _mobilenet_name(name: str) -> str:
    """MMDetection's name for a tensor of timm's MobileNetV2."""
    owner, _, tensor = name.rpartition('.')
    layers = dict(conv_stem='conv1.conv', bn1='conv1.bn', conv_head='conv2.conv', bn2='conv2.bn')
    if not (block := re.fullmatch(r'blocks\.(\d)\.(\d)\.(\w+)', owner)):
        return f'{layers.get(owner, owner)}.{tensor}'
    stage, index, layer = block.groups()
    roles = dict(conv_pw='expand_conv.conv', bn1='expand_conv.bn', conv_dw='depthwise_conv.conv',
                 bn2='depthwise_conv.bn', conv_pwl='linear_conv.conv', bn3='linear_conv.bn')  # fmt: skip
    if stage == '0':  # has no expansion
        roles.update(bn1=roles['bn2'], conv_pw=roles['conv_pwl'], bn2=roles['bn3'])
    return f'layer{int(stage) + 1}.{index}.{roles.get(layer, layer)}.{tensor}'


@WEIGHT_INITIALIZERS.register_module()
class HubWeights:
    """An `init_cfg` type that loads a timm ResNet, ResNeXt or MobileNetV2 whole, or fails.

    Args:
        checkpoint: A repository such as 'timm/resnet50.tv_in1k', or the path of its .safetensors file.
    """

    def __init__(self, checkpoint: str) -> None:
        self.checkpoint = checkpoint

    def __call__(self, backbone: nn.Module) -> None:
        weights = load_file(self._path())
        if isinstance(backbone, MobileNetV2):
            weights = {_mobilenet_name(name): tensor for name, tensor in weights.items()}
        wanted = {name: t.shape for name, t in backbone.state_dict().items() if t.is_floating_point()}
        if missed := [name for name in wanted if name not in weights or weights[name].shape != wanted[name]]:
            raise ValueError(
                f'{self.checkpoint} lacks {len(missed)} of the {len(wanted)} tensors of {type(backbone).__name__}, '
                f'such as {missed[0]}. Name the weights of this backbone in model.backbone.init_cfg.checkpoint.'
            )
        backbone.load_state_dict(weights, strict=False)
        for module in backbone.modules():
            module.is_init = True  # type: ignore[assignment]  # or MMEngine goes on to randomise the children

    def _path(self) -> str:
        if self.checkpoint.endswith('.safetensors'):
            return self.checkpoint
        from huggingface_hub import hf_hub_download

        try:
            return hf_hub_download(self.checkpoint, 'model.safetensors')
        except Exception as error:
            raise OSError(
                f'Cannot download {self.checkpoint} from the Hugging Face hub ({error}). Without a network, set '
                'model.backbone.init_cfg.checkpoint to the path of a copy of its model.safetensors.'
            ) from error
