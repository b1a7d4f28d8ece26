"""What the auxiliary box head needs, in a two-stage and in a one-stage detector alike."""

from copy import deepcopy

import torch
from mmdet.models.roi_heads import BBoxHead
from mmdet.registry import MODELS
from torch import Tensor


def build_auxiliary_head(default: dict, overrides: dict | None) -> BBoxHead:
    """The head that the option `aux_bbox_head` asks for. Its keys replace those of the `default` config.

    If it names a `type`, only the channels and the classes are kept, since the rest were another class's arguments.
    """
    overrides = overrides or {}
    if 'type' in overrides:
        default = {key: default[key] for key in ('in_channels', 'num_classes') if key in default}
    return MODELS.build(deepcopy({**default, **overrides}))


def background_box(device: torch.device) -> Tensor:
    """A (1, 4) box outside any image, for a batch that has no proposals.

    Without an RoI the stock heads leave out their losses, and the other ranks would wait for this one's gradients.
    """
    return torch.tensor([[-512.0, -512.0, -256.0, -256.0]], device=device)
