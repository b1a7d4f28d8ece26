"""An RPN whose backward pass visits only the anchors that its loss samples."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.ops import batched_nms
from mmdet.models.dense_heads import RPNHead
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.task_modules import DeltaXYWHBBoxCoder, anchor_inside_flags
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import pyramid_rows
from .limits import refuse
from .sampler import FastRandomSampler


@MODELS.register_module()
class FastRPNHead(RPNHead):
    """`RPNHead`, with its parameters, losses, gradients and proposals.

    The dense pass runs without gradients and only proposes. The loss runs the same layers again on the
    3x3 patch around each sampled anchor: 256 patches an image instead of some 90,000 locations.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        refuse(
            self,
            num_convs=self.num_convs > 1,
            loss_cls=type(self.loss_cls) is not CrossEntropyLoss or not self.use_sigmoid_cls,
            bbox_coder=type(self.bbox_coder) is not DeltaXYWHBBoxCoder or self.bbox_coder.use_box_type,
            anchor_generator=self.prior_generator.use_box_type,
            sampler=self.train_cfg
            and (type(self.sampler) is not FastRandomSampler or self.sampler.add_gt_as_proposals),
        )

    def forward_single(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.rpn_conv(x).relu_()
        return self.rpn_cls(hidden), self.rpn_reg(hidden)

    def loss_and_predict(
        self, x: Sequence[Tensor], batch_data_samples: list, proposal_cfg: dict | None = None
    ) -> tuple[dict, list[InstanceData]]:
        losses = self.loss(x, batch_data_samples)  # first: autocast reuses the weights that it has cast
        with torch.no_grad():
            metas = [image.metainfo for image in batch_data_samples]
            logits, deltas = self(x)
            return losses, self.predict_by_feat(logits, deltas, metas, proposal_cfg)

    def loss(self, x: Sequence[Tensor], batch_data_samples: list) -> dict:
        sizes = [level.shape[2:] for level in x]
        anchors = torch.cat(self.prior_generator.grid_priors(sizes, device=x[0].device))
        gt_inds = torch.stack([self._assign(anchors, sizes, image) for image in batch_data_samples])
        index, positive, negative = self.sampler.draw(gt_inds)
        logits, deltas = self._forward_at(x, index)

        # Row 0 of an image's boxes is a stand-in, for the samples that have no object.
        boxes = [torch.cat([anchors[:1], image.gt_instances.bboxes]) for image in batch_data_samples]
        targets = torch.cat([b[i] for b, i in zip(boxes, gt_inds.gather(1, index) * positive)])
        anchors = anchors[index.flatten()]
        if self.reg_decoded_bbox:
            deltas = self.bbox_coder.decode(anchors, deltas)
        else:
            targets = self.bbox_coder.encode(anchors, targets)
        count = (positive.sum(1).clamp(min=1) + negative.sum(1).clamp(min=1)).sum()
        positive, negative = positive.reshape(-1, 1).float(), negative.reshape(-1, 1).float()
        pos_weight = self.train_cfg['pos_weight'] if self.train_cfg['pos_weight'] > 0 else 1
        return dict(
            loss_rpn_cls=self.loss_cls(logits, positive, pos_weight * positive + negative, avg_factor=count),
            # Negatives are given their target rather than a weight, which the stock losses would read on the host.
            loss_rpn_bbox=self.loss_bbox(torch.where(positive > 0, deltas, targets), targets, avg_factor=count),
        )

    def _assign(self, anchors: Tensor, sizes: Sequence, image: Any) -> Tensor:
        """`gt_inds` for all anchors. Those not allowed are moved out of reach: dropping them would need a wait."""
        valid = torch.cat(self.prior_generator.valid_flags(sizes, image.pad_shape, anchors.device))
        allowed = anchor_inside_flags(anchors, valid, image.img_shape[:2], self.train_cfg['allowed_border'])
        priors = InstanceData(priors=torch.where(allowed[:, None], anchors, anchors - 2**15))
        assigned = self.assigner.assign(priors, image.gt_instances, image.get('ignored_instances'))
        return torch.where(allowed, assigned.gt_inds, -1)

    def _forward_at(self, x: Sequence[Tensor], index: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B * S, 1) and deltas (B * S, 4) of the anchors that the (B, S) `index` names."""
        rows, layout = pyramid_rows(x)
        cell, anchor = index // self.num_base_priors, index.flatten() % self.num_base_priors
        level_starts = layout[:, 0].long() // len(index)
        level = torch.bucketize(cell, level_starts, right=True) - 1
        first, height, width = layout[level][..., None, None].unbind(2)
        cell = (cell - level_starts[level])[..., None, None]
        around = torch.arange(-1, 2, device=index.device)
        y, x_ = cell // width + around[:, None], cell % width + around
        inside = (y >= 0) & (y < height) & (x_ >= 0) & (x_ < width)
        image = torch.arange(len(index), device=index.device)[:, None, None, None]
        taps = (first + (image * height + y) * width + x_) * inside
        patches = (rows.index_select(0, taps.flatten()) * inside.reshape(-1, 1)).view(index.numel(), -1)

        hidden = F.linear(patches, self.rpn_conv.weight.permute(0, 2, 3, 1).flatten(1), self.rpn_conv.bias).relu()
        outputs = []
        for conv in (self.rpn_cls, self.rpn_reg):
            output = F.linear(hidden, conv.weight.flatten(1), conv.bias).view(len(hidden), self.num_base_priors, -1)
            outputs.append(output.float().take_along_dim(anchor[:, None, None], dim=1).squeeze(1))
        return outputs[0], outputs[1]

    def predict_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        batch_img_metas: list[dict],
        cfg: Any = None,
        rescale: bool = False,
    ) -> list[InstanceData]:
        """Picks each level's best anchors for the whole batch at once, and decodes them in float32."""
        cfg = cfg or self.test_cfg
        priors = self.prior_generator.grid_priors([s.shape[2:] for s in cls_scores], device=cls_scores[0].device)
        picked = []
        for level, (logits, deltas, anchors) in enumerate(zip(cls_scores, bbox_preds, priors)):
            keep = min(cfg.nms_pre, len(anchors)) if cfg.get('nms_pre', -1) > 0 else len(anchors)
            logits, index = logits.detach().permute(0, 2, 3, 1).flatten(1).topk(keep)
            deltas = deltas.detach().permute(0, 2, 3, 1).reshape(len(index), -1, 4).take_along_dim(index[..., None], 1)
            picked.append((logits.float().sigmoid(), deltas.float(), anchors[index], torch.full_like(index, level)))
        # On the CPU, NMS is quadratic in the boxes, so one call a level is faster than one for all.
        nms = dict(cfg.nms, split_thr=1000) if priors[0].device.type == 'cpu' else cfg.nms

        proposals = []
        for meta, scores, deltas, anchors, levels in zip(batch_img_metas, *(torch.cat(t, 1) for t in zip(*picked))):
            boxes = self.bbox_coder.decode(anchors, deltas, max_shape=meta['img_shape'])
            if rescale:
                boxes = boxes / boxes.new_tensor(meta['scale_factor']).repeat(2)
            keep = ((boxes[:, 2:] - boxes[:, :2]) > cfg.get('min_bbox_size', -1)).all(1).nonzero().squeeze(1)
            found = boxes.new_zeros(0, 5)
            if len(keep):
                found = batched_nms(boxes[keep], scores[keep], levels[keep], nms)[0][: cfg.max_per_img]
            proposals.append(InstanceData(bboxes=found[:, :4], scores=found[:, 4], labels=keep.new_zeros(len(found))))
        return proposals
