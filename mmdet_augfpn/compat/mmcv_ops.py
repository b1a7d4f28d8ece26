"""The functions of `mmcv._ext` that common detectors call, for mmcv-lite. Signatures are mmcv's."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torchvision.ops as tv
from torch import Tensor


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = boxes.float()
    if offset:
        boxes = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], dim=1)
    return tv.nms(boxes, scores.float(), iou_threshold)


def _roi_options(
    aligned_height: int, aligned_width: int, spatial_scale: float, sampling_ratio: int, pool_mode: int, aligned: bool
) -> tuple:
    if pool_mode != 1:
        raise _needs_compiled("roi_align with pool_mode='max'")
    return spatial_scale, aligned_height, aligned_width, sampling_ratio, aligned


def roi_align_forward(maps: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **options: Any) -> None:
    # Not `tv.roi_align`: in deterministic mode on CUDA, that turns to a Python version which needs gigabytes.
    output.copy_(torch.ops.torchvision.roi_align(maps.float(), rois.float(), *_roi_options(**options)))


def roi_align_backward(
    grad: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, grad_maps: Tensor, **options: Any
) -> None:
    scale, height, width, ratio, aligned = _roi_options(**options)
    backward = torch.ops.torchvision._roi_align_backward
    grad_maps.copy_(backward(grad.float(), rois.float(), scale, height, width, *grad_maps.shape, ratio, aligned))


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    classes = logits.shape[1]  # also the label of the background
    loss = tv.sigmoid_focal_loss(logits, F.one_hot(labels, classes + 1)[:, :classes].to(logits), alpha, gamma)
    return loss * weight[labels, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(logits.float(), labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_logits: Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        leaf = logits.detach().float().requires_grad_()
        grad_logits.copy_(torch.autograd.grad(_focal_loss(leaf, labels, weight, gamma, alpha).sum(), leaf)[0])


_SUPPLIED: dict[str, Callable] = {
    op.__name__: op  # type: ignore[attr-defined, misc]
    for op in (nms, roi_align_forward, roi_align_backward, sigmoid_focal_loss_forward, sigmoid_focal_loss_backward)
}


def _needs_compiled(name: str) -> NotImplementedError:
    return NotImplementedError(
        f'The op {name} needs compiled mmcv, and this is mmcv-lite. '
        "conda-forge has it prebuilt: pip uninstall mmcv-lite && conda install -c conda-forge 'mmcv=2.1.0'"
    )


def lookup(name: str) -> Callable:
    if name not in _SUPPLIED:
        raise _needs_compiled(name)
    return _SUPPLIED[name]
