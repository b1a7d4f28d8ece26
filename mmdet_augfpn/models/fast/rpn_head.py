"""An RPN whose backward pass visits only the anchors that its loss samples."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmcv.ops import batched_nms
from mmdet.models.dense_heads import RPNHead
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...ops import pyramid_patches, to_channels_last
from ..padded import PaddedBatch
from ..precision import widened
from ..shortcuts import may_take_shortcuts
from ..task_modules.anchor_grid import AnchorGrid
from .sampler import FastRandomSampler


@MODELS.register_module()
class FastRPNHead(RPNHead):
    """`RPNHead`, with its parameters, losses, gradients and proposals. Boxes stay float32 under mixed precision.

    The dense pass runs without gradients and only proposes. The loss runs the same layers again on the
    3x3 patch around each sampled anchor: 256 patches an image instead of some 90,000 locations.
    With a hook on the head or its layers, or with a `slow_setting`, it runs the stock code.
    """

    has_float32_boxes = True

    def slow_setting(self) -> str | None:
        """The name of a setting that only the stock code handles, if there is one."""
        if self.num_convs > 1:
            return 'num_convs'
        if type(self.loss_cls) is not CrossEntropyLoss or not self.use_sigmoid_cls:
            return 'loss_cls'
        if type(self.bbox_coder) is not DeltaXYWHBBoxCoder or self.bbox_coder.use_box_type:
            return 'bbox_coder'
        if self.prior_generator.use_box_type:
            return 'anchor_generator'
        if self.train_cfg and (type(self.sampler) is not FastRandomSampler or self.sampler.add_gt_as_proposals):
            return 'sampler'
        if self.train_cfg and not hasattr(self.assigner, 'assign_grid'):
            return 'assigner'
        return None

    def _runs_stock_code(self) -> bool:
        if self.slow_setting():
            return True
        return not may_take_shortcuts(self, type(self.loss_cls), type(self.loss_bbox))

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """The stock head's logits and deltas, in float32."""
        return widened(super().forward(x))

    def predict(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], rescale: bool = False
    ) -> list[InstanceData]:
        if self._runs_stock_code():
            return super().predict(x, batch_data_samples, rescale)
        return self._propose(x, batch_data_samples, self.test_cfg, rescale)

    def loss_and_predict(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], proposal_cfg: ConfigDict | None = None
    ) -> tuple[dict, list[InstanceData]]:
        if self._runs_stock_code():
            return super().loss_and_predict(x, batch_data_samples, proposal_cfg)
        losses = self.loss(x, batch_data_samples)  # first: autocast reuses the weights that it has cast
        with torch.no_grad():
            return losses, self._propose(x, batch_data_samples, proposal_cfg or self.test_cfg, rescale=False)

    def loss(self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample]) -> dict:
        if self._runs_stock_code():
            return super().loss(x, batch_data_samples)
        grid, batch = AnchorGrid.of(self.prior_generator, x), PaddedBatch.of(batch_data_samples, x[0].device)
        anchors = grid.anchors
        gt_inds = self.assigner.assign_grid(grid, batch, grid.allowed(batch, self.train_cfg['allowed_border']))
        index, positive, negative = self.sampler.draw(gt_inds)
        logits, deltas = self._forward_at(x, index)

        # Row 0 of an image's boxes is a stand-in, for the samples that have no object.
        boxes = [torch.cat([anchors[:1], image.gt_instances.bboxes]) for image in batch_data_samples]
        rows = torch.where(positive, gt_inds.gather(1, index), 0)
        targets = torch.cat([image_boxes[image_rows] for image_boxes, image_rows in zip(boxes, rows)])
        anchors = anchors[index.flatten()]
        if self.reg_decoded_bbox:
            deltas = self.bbox_coder.decode(anchors, deltas)
        else:
            targets = self.bbox_coder.encode(anchors, targets)
        count = (positive.sum(1).clamp(min=1) + negative.sum(1).clamp(min=1)).sum()
        positive, negative = positive.reshape(-1, 1), negative.reshape(-1, 1)
        pos_weight = self.train_cfg['pos_weight'] if self.train_cfg['pos_weight'] > 0 else 1
        return dict(
            loss_rpn_cls=self.loss_cls(logits, positive.float(), pos_weight * positive + negative, avg_factor=count),
            # Negatives are given their target rather than a weight, which the stock losses would read on the host.
            loss_rpn_bbox=self.loss_bbox(torch.where(positive, deltas, targets), targets, avg_factor=count),
        )

    def _forward_at(self, x: Sequence[Tensor], index: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B * S, 1) and deltas (B * S, 4) of the anchors that the (B, S) `index` names."""
        cell, anchor_in_cell = index // self.num_base_priors, index % self.num_base_priors
        patches = pyramid_patches(x, cell).flatten(0, 1)
        hidden = _convolve_patches(self.rpn_conv, patches).relu()

        def output_of(conv: nn.Conv2d) -> Tensor:
            by_anchor = _convolve_patches(conv, hidden).float().view(len(hidden), self.num_base_priors, -1)
            return by_anchor.take_along_dim(anchor_in_cell.view(-1, 1, 1), dim=1).squeeze(1)

        return output_of(self.rpn_cls), output_of(self.rpn_reg)

    def _propose(
        self, x: Sequence[Tensor], images: list[DetDataSample], cfg: ConfigDict, rescale: bool
    ) -> list[InstanceData]:
        """Picks each level's best anchors for the whole batch at once; then decodes and suppresses, image by image."""
        priors = self.prior_generator.grid_priors([level.shape[2:] for level in x], device=x[0].device)
        best = [self._best_anchors(features, anchors, cfg.get('nms_pre', -1)) for features, anchors in zip(x, priors)]
        scores, deltas, anchors = (torch.cat(levels, dim=1) for levels in zip(*best))
        levels = torch.cat([torch.full_like(found[0][0], i, dtype=torch.long) for i, found in enumerate(best)])
        # On the CPU, NMS is quadratic in the boxes, so one call a level is faster than one for all.
        nms = dict(cfg.nms, split_thr=1000) if x[0].device.type == 'cpu' else cfg.nms

        proposals = []
        for i, image in enumerate(images):
            boxes = self.bbox_coder.decode(anchors[i], deltas[i], max_shape=image.img_shape)
            if rescale:
                boxes = boxes / boxes.new_tensor(image.scale_factor).repeat(2)
            is_large_enough = (boxes[:, 2:] - boxes[:, :2] > cfg.get('min_bbox_size', -1)).all(1)
            keep = is_large_enough.nonzero().squeeze(1)
            found = boxes.new_zeros(0, 5)
            if len(keep):
                found = batched_nms(boxes[keep], scores[i, keep], levels[keep], nms)[0][: cfg.max_per_img]
            proposals.append(InstanceData(bboxes=found[:, :4], scores=found[:, 4], labels=keep.new_zeros(len(found))))
        return proposals

    def _best_anchors(self, features: Tensor, anchors: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """Scores (B, K), deltas (B, K, 4) and anchors (B, K, 4) of one level's `most` best, or of all if that is -1."""
        hidden = self.rpn_conv(to_channels_last(features)).relu_()
        logits = self.rpn_cls(hidden).detach().permute(0, 2, 3, 1).flatten(1)
        deltas = self.rpn_reg(hidden).detach().permute(0, 2, 3, 1).reshape(len(logits), -1, 4)
        logits, index = logits.topk(min(most, len(anchors)) if most > 0 else len(anchors))
        return logits.float().sigmoid(), deltas.take_along_dim(index[..., None], dim=1).float(), anchors[index]


def _convolve_patches(conv: nn.Conv2d, patches: Tensor) -> Tensor:
    """(N, out channels) from N channels-last patches of the kernel's size."""
    return F.linear(patches.flatten(1), conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias)
