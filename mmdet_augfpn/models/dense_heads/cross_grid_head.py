"""YOLOv5's detection head. Its targets come from `cross_grid_rule.py`, and its losses from `cross_grid_losses.py`."""

import math
from collections.abc import Sequence

import torch
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.utils import filter_scores_and_topk
from mmdet.registry import MODELS, TASK_UTILS
from mmengine import ConfigDict
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...ops import read_logits, to_channels_last
from ..padded import PaddedBoxes
from ..task_modules import Matches, YOLOv5CrossGridCoder
from ..task_modules.crowds import centred_in_crowds
from .cross_grid_losses import box_loss, class_loss, complete_iou, objectness_balance, objectness_loss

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

    has_float32_boxes = True

    def __init__(
        self,
        num_classes: int,
        in_channels: int | Sequence[int],
        anchor_generator: dict | None = None,
        gains: tuple[float, float, float] = (0.05, 1.0, 0.5),
        scale_gains: bool = True,
        train_cfg: ConfigDict | None = None,
        test_cfg: ConfigDict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg=init_cfg)
        self.num_classes, self.gains, self.scale_gains = num_classes, gains, scale_gains
        self.train_cfg, self.test_cfg = train_cfg, test_cfg or ConfigDict()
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
        self.balance = objectness_balance(self.strides)
        self.num_base_priors = self.prior_generator.num_base_priors[0]
        self.convs_pred = nn.ModuleList(nn.Conv2d(c, self.num_base_priors * (5 + num_classes), 1) for c in in_channels)
        for conv, stride in zip(self.convs_pred, self.strides):
            conv.load_state_dict(dict(bias=self._first_biases(stride)), strict=False)

    def _first_biases(self, stride: int) -> Tensor:
        bias = torch.zeros(self.num_base_priors, 5 + self.num_classes)
        bias[:, 4] = math.log(8 / (640 / stride) ** 2)  # eight objects in an image of 640 pixels
        bias[:, 5:] = math.log(0.6 / (self.num_classes - 0.99999))
        return bias.flatten()

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor]]:
        """One (B, A * (5 + classes), H, W) map a level, channels-last so that a prior's logits are adjacent."""
        if len(x) != len(self.strides):
            raise ValueError(f'The neck gives {len(x)} levels, but the strides are {self.strides}.')
        return ([conv(to_channels_last(level)) for conv, level in zip(self.convs_pred, x)],)

    def _rows(self, pred_map: Tensor) -> Tensor:
        """One row a prior, in the order image, y, x, anchor."""
        return pred_map.permute(0, 2, 3, 1).reshape(-1, 5 + self.num_classes)

    def loss_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: list[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        """The box, objectness and class losses: each a mean within a level, and a sum over the levels."""
        sizes = [pred_map.shape[2:] for pred_map in pred_maps]
        boxes = torch.cat([objects.bboxes for objects in batch_gt_instances]).float()
        labels = torch.cat([objects.labels for objects in batch_gt_instances])
        crowds = [boxes[:0] if regions is None else regions.bboxes for regions in batch_gt_instances_ignore or ()]
        pairs, pairs_by_level = self._match(boxes, sizes)
        positives = self._rows_of(pairs, batch_gt_instances, sizes).split(pairs_by_level)

        objectness, box_logits, class_logits = zip(*map(read_logits, map(self._rows, pred_maps), positives))
        ciou = complete_iou(*self._boxes_in_cells(torch.cat(box_logits), boxes, pairs)).split(pairs_by_level)
        pair_labels = labels[pairs.gt].split(pairs_by_level)

        box_terms, obj_terms, cls_terms = [], [], []
        for level, stride in enumerate(self.strides):
            ignored = self._rows_in_crowds(crowds, sizes[level], stride)
            obj_term = objectness_loss(objectness[level], positives[level], ciou[level], ignored)
            box_terms.append(box_loss(ciou[level]))
            obj_terms.append(self.balance[level] * obj_term)
            cls_terms.append(class_loss(class_logits[level], pair_labels[level]))

        box_gain, obj_gain, cls_gain = self._gains(len(pred_maps[0]), max(sizes[0]) * self.strides[0])
        return dict(
            loss_bbox=box_gain * torch.stack(box_terms).sum(),
            loss_obj=obj_gain * torch.stack(obj_terms).sum(),
            loss_cls=cls_gain * torch.stack(cls_terms).sum(),
        )

    def _match(self, boxes: Tensor, sizes: Sequence[torch.Size]) -> tuple[Matches, list[int]]:
        """The pairs of object and prior, sorted by level; and how many each level has."""
        pairs = self.assigner.match(boxes, sizes)
        self.assigner.log_matched(pairs.gt.bincount() > 0, len(boxes))
        return pairs.take(pairs.level.argsort(stable=True)), pairs.level.bincount(minlength=len(sizes)).tolist()

    def _rows_of(self, pairs: Matches, batch: list[InstanceData], sizes: Sequence[torch.Size]) -> Tensor:
        """Where each pair's prior is among the `_rows` of its level."""
        image_of_object = torch.repeat_interleave(pairs.gt.new_tensor([len(objects) for objects in batch]))
        height, width = pairs.gt.new_tensor(sizes).index_select(0, pairs.level).T
        cell = (image_of_object[pairs.gt] * height + pairs.y) * width + pairs.x
        return cell * self.num_base_priors + pairs.anchor

    def _boxes_in_cells(self, box_logits: Tensor, boxes: Tensor, pairs: Matches) -> tuple[Tensor, Tensor]:
        """The predicted and the true box of each pair, in units of cells and relative to the prior's own cell."""
        strides = boxes.new_tensor(self.strides)[:, None]
        anchors = torch.stack(self.prior_generator.base_anchors).to(boxes) / strides[:, None]
        anchors = anchors.flatten(0, 1).index_select(0, pairs.level * self.num_base_priors + pairs.anchor)
        cell_corner = torch.stack([pairs.x, pairs.y, pairs.x, pairs.y], dim=1)
        wanted = boxes.index_select(0, pairs.gt) / strides.index_select(0, pairs.level) - cell_corner
        return self.bbox_coder.decode(anchors, _activate_xy(box_logits), stride=1), wanted

    def _rows_in_crowds(self, crowds: list[Tensor], size: torch.Size, stride: int) -> Tensor | None:
        """Whether each of a level's `_rows` has its cell's centre in its image's `crowds`. None without any."""
        if not any(map(len, crowds)):
            return None
        y, x = (torch.arange(cells, device=crowds[0].device) for cells in size)
        centres = (torch.cartesian_prod(y, x).flip(1) + 0.5) * stride
        covered = centred_in_crowds(
            centres, PaddedBoxes.of([InstanceData(bboxes=c) for c in crowds], centres.device)
        ).flatten()
        return covered.repeat_interleave(self.num_base_priors)

    def _gains(self, batch_size: int, longer_side: int) -> tuple[float, float, float]:
        box, obj, cls = self.gains
        common = float(batch_size * get_world_size())
        if self.num_classes == 1:  # it is scored by its objectness
            cls = 0
        if self.scale_gains:
            obj *= (longer_side / 640) ** 2
            cls *= self.num_classes / 80
            common *= 3 / len(self.strides)
        return common * box, common * obj, common * cls

    def predict_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_img_metas: list[dict],
        cfg: ConfigDict | None = None,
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
