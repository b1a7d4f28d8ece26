"""An RPN for a whole batch at once, whose backward pass visits only the anchors that its loss samples."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads import RPNHead
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import (
    autocast_dtype,
    cached_on_device,
    faster_convolutions,
    in_original_pixels,
    pyramid_patches,
    shorter_sides,
    take_rows,
    to_channels_last,
    top_k,
)
from ..padded import Detections, PaddedBatch, sizes_of
from ..precision import widened
from ..shortcuts import keeps_methods, may_take_shortcuts
from ..task_modules.anchor_grid import AnchorGrid
from ..task_modules.delta_coding import decode_deltas
from ..task_modules.masked_losses import can_be_masked, is_plain_cross_entropy, positive_weight
from ..task_modules.suppression import is_plain_nms, survivors
from .anchor_targets import anchor_box_loss, assign_anchors, assigns_batches, slow_box_setting
from .sampler import FastRandomSampler

OUTPUTS = 5
"""Of an anchor: its logit, and its four deltas."""
_RESTATED = (
    *('forward_single', 'get_anchors', 'get_targets', '_get_targets_single', 'loss_by_feat', 'loss_by_feat_single'),
    *('predict_by_feat', '_predict_by_feat_single', '_bbox_post_process'),
)


class Proposals(NamedTuple):
    """K rows for each of B images, best first. The rows that are not `valid` hold boxes that were turned down."""

    boxes: Tensor
    scores: Tensor
    valid: Tensor


@MODELS.register_module()
class FastRPNHead(RPNHead):
    """`RPNHead`, with its parameters, losses, gradients and proposals. Boxes stay float32 under mixed precision.

    The dense pass runs without gradients and only proposes. The loss runs the same layers again on the
    3x3 patch around each sampled anchor: 256 patches an image instead of some 90,000 locations.
    With a hook on the head or its layers, or with a slow setting, it runs the stock code.
    """

    has_float32_boxes = True

    def slow_setting(self) -> str | None:
        """The name of a setting with which only the stock code can compute the loss, if there is one."""
        if part := self._slow_part():
            return part
        if not is_plain_cross_entropy(self.loss_cls) or self.loss_cls.class_weight is not None:
            return 'loss_cls'
        if not can_be_masked(self.loss_bbox):
            return 'loss_bbox'
        if self.train_cfg and (type(self.sampler) is not FastRandomSampler or self.sampler.add_gt_as_proposals):
            return 'sampler'
        if self.train_cfg and not assigns_batches(self):
            return 'assigner'
        return None

    def slow_test_setting(self, cfg: ConfigDict | None) -> str | None:
        """The same for proposing with `cfg`."""
        return self._slow_part() or (None if cfg and is_plain_nms(cfg.get('nms')) else 'nms')

    def _slow_part(self) -> str | None:
        if type(self).forward is not FastRPNHead.forward or not keeps_methods(self, RPNHead, _RESTATED):
            return 'type'
        if self.num_convs > 1:
            return 'num_convs'
        if not self.use_sigmoid_cls:
            return 'loss_cls'
        return slow_box_setting(self)

    def trains_padded(self, proposal_cfg: ConfigDict | None) -> bool:
        return not (self.slow_setting() or self.slow_test_setting(proposal_cfg)) and self._is_left_alone()

    def detects_padded(self) -> bool:
        return not self.slow_test_setting(self.test_cfg) and self._is_left_alone()

    def _is_left_alone(self) -> bool:
        return may_take_shortcuts(self, type(self.loss_cls), type(self.loss_bbox))

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """The stock head's logits and deltas, in float32."""
        return widened(super().forward(x))

    def predict(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], rescale: bool = False
    ) -> list[InstanceData]:
        if not self.detects_padded():
            return super().predict(x, batch_data_samples, rescale)
        scales = sizes_of(batch_data_samples, x[0].device, 'scale_factor') if rescale else None
        return _unpadded(self.propose(x, sizes_of(batch_data_samples, x[0].device), self.test_cfg, scales))

    def loss_and_predict(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], proposal_cfg: ConfigDict | None = None
    ) -> tuple[dict, list[InstanceData]]:
        if not self.trains_padded(proposal_cfg or self.test_cfg):
            return super().loss_and_predict(x, batch_data_samples, proposal_cfg)
        batch = PaddedBatch.of(batch_data_samples, x[0].device)
        losses = self.loss_padded(x, batch)  # first: autocast reuses the weights that it has cast
        return losses, _unpadded(self.propose(x, batch.image_sizes, proposal_cfg or self.test_cfg))

    def loss(self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample]) -> dict:
        if self.slow_setting() or not self._is_left_alone():
            return super().loss(x, batch_data_samples)
        return self.loss_padded(x, PaddedBatch.of(batch_data_samples, x[0].device))

    def loss_padded(self, x: Sequence[Tensor], batch: PaddedBatch) -> dict:
        """The stock losses, summed over the levels."""
        anchors, gt_inds = assign_anchors(self, x, batch)
        index, positive, negative = self.sampler.draw(gt_inds)  # each (B, S)
        assigned = gt_inds.gather(1, index).sub_(1).clamp_(min=0)
        logits, deltas = self._forward_at(x, index).split([1, 4], dim=1)

        kinds = torch.stack([positive, negative]).to(logits.dtype)
        count = kinds.sum(dim=2).clamp_(min=1).sum()  # the stock sampler counts an image's missing kind as one
        is_object, is_background = kinds.view(2, -1, 1)
        weights = torch.add(is_background, is_object, alpha=positive_weight(self.train_cfg))
        class_loss = F.binary_cross_entropy_with_logits(logits, is_object, weights, reduction='sum')
        deltas = deltas.view(*index.shape, 4)
        return dict(
            loss_rpn_cls=self.loss_cls.loss_weight * class_loss / count,
            loss_rpn_bbox=anchor_box_loss(self, anchors[index], deltas, batch, assigned, positive, count),
        )

    def _output_layer(self) -> tuple[Tensor, Tensor]:
        """`rpn_cls` and `rpn_reg` as one weight (A * 5, C) and bias (A * 5,), with an anchor's outputs adjacent."""
        anchors, layers = self.num_base_priors, (self.rpn_cls, self.rpn_reg)
        weight = torch.cat([layer.weight.reshape(anchors, -1, self.feat_channels) for layer in layers], dim=1)
        bias = torch.cat([layer.bias.reshape(anchors, -1) for layer in layers], dim=1)
        return weight.flatten(0, 1), bias.flatten()

    def _forward_at(self, x: Sequence[Tensor], index: Tensor) -> Tensor:
        """The (B * S, 5) outputs of the anchors that the (B, S) `index` names."""
        cell, anchor_in_cell = index // self.num_base_priors, index % self.num_base_priors
        patches = pyramid_patches(x, cell).flatten(0, 1).flatten(1)  # (B * S, 3 * 3 * C)
        hidden = F.linear(patches, self.rpn_conv.weight.permute(0, 2, 3, 1).flatten(1), self.rpn_conv.bias).relu_()
        by_anchor = F.linear(hidden, *self._output_layer()).view(len(hidden), self.num_base_priors, OUTPUTS)
        return widened(take_rows(by_anchor, anchor_in_cell.view(-1, 1)).squeeze(1))

    @torch.no_grad()
    def propose(
        self, x: Sequence[Tensor], image_sizes: Tensor, cfg: ConfigDict, scales: Tensor | None = None
    ) -> Proposals:
        """For images of (B, 2) heights and widths; with their (B, 2) `scales`, in the original pixels. It traces."""
        outputs = self._dense_outputs(x)
        index, levels = _best_of_each_level(outputs, cfg.get('nms_pre', -1))
        logits, deltas = widened(take_rows(torch.cat(outputs, dim=1), index)).split([1, 4], dim=2)
        anchors = AnchorGrid.of(self.prior_generator, x).anchors[index]
        boxes, scores = decode_deltas(self.bbox_coder, anchors, deltas, image_sizes), logits[:, :, 0].sigmoid()
        if scales is not None:
            boxes = in_original_pixels(boxes, scales)
        is_large_enough = shorter_sides(boxes) > cfg.get('min_bbox_size', -1)
        index, kept = survivors(boxes, scores, levels, is_large_enough, cfg)
        return Proposals(take_rows(boxes, index), scores.gather(1, index), kept)

    def _dense_outputs(self, x: Sequence[Tensor]) -> list[Tensor]:
        """For each level, (B, anchors, 5)."""
        maps = [to_channels_last(level) for level in x]
        weight, bias = (part.to(autocast_dtype(part)) for part in self._output_layer())  # once for all levels
        with faster_convolutions(maps[0]):
            outputs = [_at_each_cell(self.rpn_conv(level).relu_(), weight, bias) for level in maps]
        return [level.reshape(level.shape[0], -1, OUTPUTS) for level in outputs]


def _at_each_cell(hidden: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A linear layer, from (B, C, H, W) to (B, H, W, outputs). As a product it keeps int8 maps channels-last."""
    if torch.onnx.is_in_onnx_export():
        return F.linear(hidden.permute(0, 2, 3, 1), weight, bias)
    return F.conv2d(hidden, weight[:, :, None, None], bias).permute(0, 2, 3, 1)


def _best_of_each_level(outputs: list[Tensor], most: int) -> tuple[Tensor, Tensor]:
    """The (B, K) indices, among all anchors, of each level's `most` best, or of all if that is -1; and (K,) levels."""
    best = [top_k(level[:, :, 0], most)[1] for level in outputs]
    levels, firsts = _places(
        tuple(index.shape[1] for index in best), tuple(level.shape[1] for level in outputs), best[0].device
    )
    return torch.cat(best, dim=1) + firsts, levels


@cached_on_device
def _places(chosen: tuple[int, ...], anchors: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """For so many `chosen` of each level's `anchors`, one after another: the level of each, and its first anchor."""
    ones = [torch.ones(count, dtype=torch.long, device=device) for count in chosen]
    levels = torch.cat([part * level for level, part in enumerate(ones)])
    return levels, torch.cat([part * first for first, part in zip(accumulate(anchors, initial=0), ones)])


def _unpadded(proposals: Proposals) -> list[InstanceData]:
    labels = torch.zeros_like(proposals.scores, dtype=torch.long)
    return Detections(proposals.boxes, proposals.scores, labels, proposals.valid).unpadded()
