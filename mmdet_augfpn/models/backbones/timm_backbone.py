"""Any of timm's models with feature maps, as a backbone."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule, update_init_info
from mmengine.registry import WEIGHT_INITIALIZERS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ...ops.resize import adaptive_avg_pool, bilinear_upsample
from .tiles import cells, in_tiles
from .timm_models import PREFIX, feature_model

PROBE_SIZE = (96, 160)
"""Odd multiples of 32: a model that takes this takes every padded batch."""


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """Building it downloads nothing: `TimmWeights` does that, as its `init_cfg`.

    Args:
        model_name: timm's, such as 'convnext_atto.d2_in1k'.
        strides: Of the maps to return. Where the model has none of that size, as a ViT, its nearest is resized.
        frozen_stages: As in ResNet. With n, all that leads to the maps of stride 2^(n + 1) and finer is frozen.
        norm_eval: Batch norms keep their statistics in training. Frozen ones always do.

    Attributes:
        out_channels: Of each map.
        tile: For a model that takes one size only, such as MaxViT, that size. It sees an image in such tiles.
    """

    body: Any

    def __init__(
        self,
        model_name: str,
        strides: Sequence[int] = (4, 8, 16, 32),
        in_channels: int = 3,
        frozen_stages: int = -1,
        norm_eval: bool = True,
        drop_path_rate: float | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.model_name, self.strides, self.in_channels, self.norm_eval = model_name, strides, in_channels, norm_eval
        self.tile: tuple[int, int] | None = None
        with torch.inference_mode(False), torch.enable_grad():  # the probe's graph tells which layers lead where
            self.body = feature_model(model_name, in_chans=in_channels, drop_path_rate=drop_path_rate)
            maps = self._probe()
        own_strides = self.own_strides = self.body.feature_info.reduction()
        self.stages = [_nearest_stage(own_strides, stride) for stride in strides]
        chosen = [maps[stage] for stage in self.stages]
        self.out_channels = [one.shape[1] for one in chosen]
        self.is_resized = [
            own_strides[stage] != stride or maps[stage].shape[2:] != _cells(PROBE_SIZE, stride)
            for stage, stride in zip(self.stages, strides)
        ]

        early = [one for one, stride in zip(maps, own_strides) if stride <= 2 ** (frozen_stages + 1)]
        learning = _parameters_behind(chosen) - _parameters_behind(early if frozen_stages >= 0 else ())
        for parameter in self.parameters():
            parameter.requires_grad_(parameter in learning)
        self.train()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps, outputs = self._stage_maps(images), []
        for stage, stride, is_resized in zip(self.stages, self.strides, self.is_resized):
            one = maps[stage]
            if is_resized:
                is_finer = self.own_strides[stage] < stride
                one = (adaptive_avg_pool if is_finer else bilinear_upsample)(one, _cells(images.shape[2:], stride))
            outputs.append(one.contiguous())
        return tuple(outputs)

    def train(self, mode: bool = True) -> 'TimmBackbone':
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, _BatchNorm) and (self.norm_eval or (layer.affine and not layer.weight.requires_grad)):
                layer.eval()
        return self

    def _stage_maps(self, images: Tensor) -> list[Tensor]:
        return in_tiles(self._run_body, images, self.tile) if self.tile else self._run_body(images)

    def _run_body(self, images: Tensor) -> list[Tensor]:
        """Each (B, C, H, W). Swin and its like put the channels last."""
        maps = self.body(images)
        return [one.permute(0, 3, 1, 2) for one in maps] if getattr(self.body, 'output_fmt', '') == 'NHWC' else maps

    def _probe(self) -> list[Tensor]:
        """The maps of a blank image. Sets `tile` if the model takes that in no other way."""
        self.body.eval()
        blank = torch.zeros(1, self.in_channels, *PROBE_SIZE)
        try:
            return self._stage_maps(blank)
        except (RuntimeError, AssertionError, ValueError):
            self.tile = tuple(self.body.pretrained_cfg['input_size'][1:])
            return self._stage_maps(blank)


def _cells(size: Sequence[int], stride: int) -> tuple[int, int]:
    return cells(size[0], stride), cells(size[1], stride)


def _nearest_stage(own_strides: list[int], stride: int) -> int:
    """Of several that are as near, the deepest."""
    return min(reversed(range(len(own_strides))), key=lambda stage: abs(math.log2(own_strides[stage] / stride)))


def _parameters_behind(maps: Iterable[Tensor]) -> set[Tensor]:
    """Those that a gradient of the maps would reach."""
    waiting: list[Any] = [one.grad_fn for one in maps]
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, 'variable')}


@WEIGHT_INITIALIZERS.register_module()
class TimmWeights:
    """An `init_cfg` type that has timm load a `TimmBackbone`'s pretrained weights.

    Args:
        checkpoint: 'timm/NAME', or the path of a copy of that model's file.
    """

    def __init__(self, checkpoint: str) -> None:
        self.checkpoint = checkpoint

    def __call__(self, backbone: TimmBackbone) -> None:
        is_file = self.checkpoint.endswith(('.safetensors', '.bin', '.pth', '.pt', '.npz'))
        name = backbone.model_name if is_file else self.checkpoint.removeprefix(PREFIX)
        source = dict(file=self.checkpoint, hf_hub_id=None, url=None) if is_file else None
        try:
            loaded = feature_model(name, in_chans=backbone.in_channels, pretrained=True, pretrained_cfg_overlay=source)
            backbone.body.load_state_dict(loaded.state_dict())
        except Exception as error:  # the hub's client and each file format have their own
            raise OSError(
                f'Cannot load the weights {self.checkpoint} ({error!s:.300}). Set model.backbone.init_cfg.checkpoint '
                'to the path of a copy of its model.safetensors, or model.backbone.init_cfg=None to start at random.'
            ) from error
        body: nn.Module = backbone.body
        body.is_init = True  # type: ignore[assignment]  # or MMEngine has it start at random again
        if hasattr(backbone, '_params_init_info'):  # for MMEngine's log
            update_init_info(backbone, f'TimmWeights: loaded from {self.checkpoint}')
