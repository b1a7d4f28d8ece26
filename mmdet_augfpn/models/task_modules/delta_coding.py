"""What a `DeltaXYWHBBoxCoder` computes, for boxes of any leading shape and with its constants on the device."""

import math

import torch
from mmdet.models.task_modules import BaseBBoxCoder, DeltaXYWHBBoxCoder
from torch import Tensor

from ...ops import centres_and_sizes, clip_boxes, constant
from ..precision import widened

MAX_LOG_RATIO = math.log(1000 / 16)


def is_delta_coder(coder: BaseBBoxCoder) -> bool:
    """Whether the functions below equal `coder`'s methods."""
    return type(coder) is DeltaXYWHBBoxCoder and not coder.use_box_type


def encode_deltas(coder: DeltaXYWHBBoxCoder, priors: Tensor, boxes: Tensor) -> Tensor:
    """The (..., 4) deltas that lead from `priors` to `boxes`."""
    (prior_centre, prior_size), (centre, size) = centres_and_sizes(priors), centres_and_sizes(boxes)
    deltas = torch.cat([(centre - prior_centre) / prior_size, (size / prior_size).log()], dim=-1)
    if any(coder.means):
        deltas = deltas - constant(tuple(coder.means), torch.float32, deltas.device)
    return deltas / constant(tuple(coder.stds), torch.float32, deltas.device) if _has_stds(coder) else deltas


def decode_deltas(
    coder: DeltaXYWHBBoxCoder, priors: Tensor, deltas: Tensor, image_sizes: Tensor | None = None
) -> Tensor:
    """The (..., 4) boxes, in at least float32, to which `deltas` lead from `priors`.

    Given (B, 2) heights and widths, (B, ..., 4) boxes are cut to their images if the coder has `clip_border`.
    """
    deltas = widened(deltas)
    if _has_stds(coder):
        deltas = deltas * constant(tuple(coder.stds), torch.float32, deltas.device)
    if any(coder.means):
        deltas = deltas + constant(tuple(coder.means), torch.float32, deltas.device)
    prior_centre, prior_size = centres_and_sizes(priors)
    shift, log_ratio = prior_size * deltas[..., :2], deltas[..., 2:]
    if coder.add_ctr_clamp:
        shift, log_ratio = shift.clamp(-coder.ctr_clamp, coder.ctr_clamp), log_ratio.clamp(max=MAX_LOG_RATIO)
    else:
        log_ratio = log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO)
    centre, size = prior_centre + shift, prior_size * log_ratio.exp()
    boxes = torch.cat([centre.sub(size, alpha=0.5), centre.add(size, alpha=0.5)], dim=-1)
    return clip_boxes(boxes, image_sizes) if coder.clip_border and image_sizes is not None else boxes


def _has_stds(coder: DeltaXYWHBBoxCoder) -> bool:
    return any(std != 1 for std in coder.stds)
