"""YOLOv5's detection head and loss."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.utils import filter_scores_and_topk
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torchvision.ops import complete_box_iou_loss

from ...ops import read_logits
from ..task_modules import Matches, YOLOv5CrossGridCoder

DEFAULT_ANCHORS = dict(
    type='YOLOAnchorGenerator',
    base_sizes=[[(10, 13), (16, 30), (33, 23)], [(30, 61), (62, 45), (59, 119)], [(116, 90), (156, 198), (373, 326)]],
    strides=[8, 16, 32],
)


@MODELS.register_module()
class YOLOv5CrossGridHead(BaseDenseHead):
    """One 1x1 convolution a level gives x, y, w, h, objectness and class logits for each anchor.

    Args:
        in_channels: Channels of each level, in the order of the generator's strides; or one number for all.
        anchor_generator: By default, YOLOv5's COCO anchors at strides 8, 16 and 32.
        gains: Weights of the box, objectness and class losses at 80 classes, 640 pixels and 3 levels.
        scale_gains: Adapt those to the classes, the batch's longer side and the levels, as YOLOv5 does.
        train_cfg: Its `assigner` holds options of `YOLOv5CrossGridAssigner`, which gets this head's anchors.
        test_cfg: `score_thr`, `nms_pre`, `nms` and `max_per_img`. A score is objectness times class.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int | Sequence[int],
        anchor_generator: dict | None = None,
        gains: tuple[float, float, float] = (0.05, 1.0, 0.5),
        scale_gains: bool = True,
        train_cfg: Any = None,
        test_cfg: Any = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg=init_cfg)
        self.num_classes, self.gains, self.scale_gains = num_classes, gains, scale_gains
        self.train_cfg, self.test_cfg = train_cfg, test_cfg
        anchor_generator = anchor_generator or DEFAULT_ANCHORS
        self.prior_generator, self.bbox_coder = TASK_UTILS.build(anchor_generator), YOLOv5CrossGridCoder()
        assigner = {'type': 'YOLOv5CrossGridAssigner', **(train_cfg or {}).get('assigner', {})}
        self.assigner = TASK_UTILS.build(assigner | dict(prior_generator=anchor_generator))

        self.strides = [stride for stride, _ in self.prior_generator.strides]
        in_channels = [in_channels] * len(self.strides) if isinstance(in_channels, int) else in_channels
        if len(in_channels) != len(self.strides) or len(self.strides) > 5:
            raise ValueError(
                f'Give one of in_channels for each of at most 5 strides, not {in_channels} for {self.strides}.'
            )
        finest_first = (4, 1, 0.4) if len(self.strides) == 3 else (4, 1, 0.25, 0.06, 0.02)
        self.balance = [finest_first[sorted(self.strides).index(stride)] for stride in self.strides]
        self.num_base_priors = self.prior_generator.num_base_priors[0]
        self.convs_pred = nn.ModuleList(nn.Conv2d(c, self.num_base_priors * (5 + num_classes), 1) for c in in_channels)
        for conv, stride in zip(self.convs_pred, self.strides):
            bias = conv.bias.data.view(self.num_base_priors, -1).zero_()  # type: ignore[operator]
            bias[:, 4] = math.log(8 / (640 / stride) ** 2)  # eight objects in an image of 640 pixels
            bias[:, 5:] = math.log(0.6 / (num_classes - 0.99999))

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor]]:
        """One (B, A * (5 + classes), H, W) map a level, channels-last so that a prior's logits are adjacent."""
        if len(x) != len(self.strides):
            raise ValueError(f'The neck gives {len(x)} levels, but the strides are {self.strides}.')
        return ([conv(level.contiguous(memory_format=torch.channels_last)) for conv, level in zip(self.convs_pred, x)],)

    def _rows(self, pred_map: Tensor) -> Tensor:
        """One row a prior, in the order image, y, x, anchor."""
        return pred_map.permute(0, 2, 3, 1).reshape(-1, 5 + self.num_classes)

    def loss_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: list[InstanceData] | None = None,
    ) -> dict[str, Tensor]:
        """The box, objectness and class losses: each a mean within a level, and a sum over the levels."""
        sizes = [pred_map.shape[2:] for pred_map in pred_maps]
        boxes, images = _concatenate(batch_gt_instances)
        matches = self.assigner.match(boxes, sizes)
        self.assigner.log_unmatched(matches.gt, len(boxes))
        by_level, counts = matches.level.argsort(stable=True), matches.level.bincount(minlength=len(sizes))
        pairs = Matches(*(column.index_select(0, by_level) for column in matches))
        height, width = counts.new_tensor(sizes).index_select(0, pairs.level).T
        index = ((images[pairs.gt] * height + pairs.y) * width + pairs.x) * self.num_base_priors + pairs.anchor
        labels = torch.cat([objects.labels for objects in batch_gt_instances])[pairs.gt]

        sections, share = counts.tolist(), 1 / counts.clamp(min=1)
        indices = index.split(sections)
        read = map(read_logits, map(self._rows, pred_maps), indices, labels.split(sections))
        objectness, box_logits, class_losses = zip(*read)
        ciou_loss = self._ciou_loss(torch.cat(box_logits), boxes, pairs)

        loss_obj = []
        crowds = _concatenate(batch_gt_instances_ignore) if any(batch_gt_instances_ignore or ()) else None
        for level, ciou in enumerate((1 - ciou_loss.detach()).split(sections)):
            target = torch.zeros_like(objectness[level]).scatter_reduce_(0, indices[level], ciou, 'amax')
            weight = None
            if crowds is not None:
                weight = self._outside_crowds(*crowds, pred_maps[level], self.strides[level])
                weight.index_fill_(0, indices[level], 1)
            loss_obj.append(self.balance[level] * F.binary_cross_entropy_with_logits(objectness[level], target, weight))

        box_gain, obj_gain, cls_gain = self._gains(len(pred_maps[0]), max(sizes[0]) * self.strides[0])
        return dict(
            loss_bbox=box_gain * (ciou_loss * share[pairs.level]).sum(),
            loss_obj=obj_gain * torch.stack(loss_obj).sum(),
            loss_cls=cls_gain * (torch.stack(class_losses) * share).sum() / self.num_classes,
        )

    def _ciou_loss(self, box_logits: Tensor, boxes: Tensor, pairs: Matches) -> Tensor:
        """1 - CIoU of each pair, computed in units of cells and relative to the prior's own cell."""
        strides = boxes.new_tensor(self.strides)[:, None]
        anchors = (torch.stack(self.prior_generator.base_anchors).to(boxes) / strides[:, None]).flatten(0, 1)
        anchors = anchors.index_select(0, pairs.level * self.num_base_priors + pairs.anchor)
        found = self.bbox_coder.decode(anchors, _activate_xy(box_logits), 1)
        wanted = boxes.index_select(0, pairs.gt) / strides.index_select(0, pairs.level)
        return complete_box_iou_loss(_with_area(found), wanted - torch.stack([pairs.x, pairs.y] * 2, dim=1))

    def _gains(self, batch_size: int, side: int) -> list[float]:
        factors = [1, 1, float(self.num_classes > 1)]  # one class is scored by its objectness
        if self.scale_gains:
            factors = [3 / len(self.strides) * f for f in (1, (side / 640) ** 2, factors[2] * self.num_classes / 80)]
        return [batch_size * get_world_size() * gain * factor for gain, factor in zip(self.gains, factors)]

    def _outside_crowds(self, crowds: Tensor, images: Tensor, pred_map: Tensor, stride: int) -> Tensor:
        """1 for each prior whose cell has its centre in no crowd region, else 0."""
        batch, _, height, width = pred_map.shape
        y, x = ((torch.arange(n, device=crowds.device) + 0.5) * stride for n in (height, width))
        x1, y1, x2, y2 = crowds.T[..., None]
        covers = ((y >= y1) & (y <= y2))[:, :, None] & ((x >= x1) & (x <= x2))[:, None]
        covered = crowds.new_zeros(batch, height, width).index_add_(0, images, covers.float())
        return (covered == 0).float().flatten().repeat_interleave(self.num_base_priors)

    def predict_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_img_metas: list[dict],
        cfg: Any = None,
        rescale: bool = False,
        with_nms: bool = True,
    ) -> list[InstanceData]:
        cfg = cfg or self.test_cfg
        priors = self.prior_generator.grid_priors([m.shape[2:] for m in pred_maps], device=pred_maps[0].device)
        strides = torch.cat([p.new_full((len(p),), stride) for p, stride in zip(priors, self.strides)])
        logits = torch.cat([self._rows(m).view(len(m), len(p), -1) for m, p in zip(pred_maps, priors)], dim=1)
        anchors, threshold = torch.cat(priors), cfg.get('score_thr', 0)

        results = []
        for rows, meta in zip(logits.detach().float(), batch_img_metas):
            likely = (rows[:, 4].sigmoid() > threshold).nonzero().squeeze(1)  # no score is above its objectness
            scores = rows[likely, 4:5].sigmoid()
            if self.num_classes > 1:
                scores = scores * rows[likely, 5:].sigmoid()
            most = cfg.nms_pre if cfg.get('nms_pre', -1) > 0 else scores.numel()
            scores, labels, kept, _ = filter_scores_and_topk(scores, threshold, most)
            kept = likely[kept]
            boxes = self.bbox_coder.decode(anchors[kept], _activate_xy(rows[kept, :4]), strides[kept])
            height, width = meta['img_shape'][:2]
            boxes = boxes.clamp(min=0).minimum(boxes.new_tensor([width, height, width, height]))
            found = InstanceData(bboxes=boxes, scores=scores, labels=labels)
            results.append(self._bbox_post_process(found, cfg, rescale, with_nms, meta))
        return results


def _activate_xy(box_logits: Tensor) -> Tensor:
    return torch.cat([box_logits[:, :2].sigmoid(), box_logits[:, 2:]], dim=1)


def _with_area(boxes: Tensor) -> Tensor:
    """CIoU divides by the height, so a box that has collapsed is given a sliver of one."""
    return torch.cat([boxes[:, :2], torch.maximum(boxes[:, 2:], boxes[:, :2] + 1e-5)], dim=1)


def _concatenate(batch: Any) -> tuple[Tensor, Tensor]:
    """The (N, 4) boxes of all images, and the (N,) index of each one's image."""
    boxes = torch.cat([objects.bboxes for objects in batch]).float()
    return boxes, torch.repeat_interleave(torch.tensor([len(objects) for objects in batch], device=boxes.device))
