"""YOLOv5's detection head. Its targets come from `cross_grid_rule.py`, and its losses from `cross_grid_losses.py`."""

import math
from collections.abc import Sequence

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmengine import ConfigDict
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...ops import (
    best_scores,
    centres_and_sizes,
    clip_boxes,
    constant,
    read_logits,
    take_rows,
    to_channels_last,
    upload,
)
from ..padded import padded_crowds
from ..task_modules import YOLOv5CrossGridCoder
from ..task_modules.anchor_grid import AnchorGrid
from ..task_modules.crowds import centred_in_crowds
from .cross_grid_losses import box_loss, class_loss, complete_iou, objectness_balance, objectness_loss
from .cross_grid_pairs import Pairs
from .padded_head import Outputs, PaddedDenseHead, ScoredBoxes, by_prior, for_each_prior

DEFAULT_ANCHORS = dict(
    type='YOLOAnchorGenerator',
    base_sizes=[[(10, 13), (16, 30), (33, 23)], [(30, 61), (62, 45), (59, 119)], [(116, 90), (156, 198), (373, 326)]],
    strides=[8, 16, 32],
)


@MODELS.register_module()
class YOLOv5CrossGridHead(PaddedDenseHead):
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
        in_cells = [anchors / stride for anchors, stride in zip(self.prior_generator.base_anchors, self.strides)]
        self._anchors_in_cells = tuple(map(tuple, torch.cat(in_cells).tolist()))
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

    def loss_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: list[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        """The box, objectness and class losses: each a mean within a level, and a sum over the levels."""
        sizes, levels = [pred_map.shape[2:] for pred_map in pred_maps], by_prior(pred_maps, 5 + self.num_classes)
        boxes, labels, images = _all_objects(batch_gt_instances)
        candidates = self.assigner.candidates(boxes, sizes)
        self.assigner.unmatched.log(candidates.matched.flatten(0, 2).any(dim=0), len(boxes))
        pairs = Pairs.of(candidates)
        boxes, labels, images = (of_objects.index_select(0, pairs.gt) for of_objects in (boxes, labels, images))

        objectness, box_logits, class_logits = read_logits(levels, self._rows_of(pairs, images, sizes))
        ciou = complete_iou(*self._boxes_in_cells(box_logits, boxes, pairs))

        batch_size, num_priors = objectness.shape
        weights = [balance / (batch_size * level.shape[1]) for balance, level in zip(self.balance, levels)]
        priors = images * num_priors + pairs.prior
        ignored = self._in_crowds(pred_maps, batch_gt_instances_ignore or ())
        obj_loss = objectness_loss(objectness, for_each_prior(weights, levels), priors, ciou, pairs.share, ignored)

        box_gain, obj_gain, cls_gain = self._gains(batch_size, max(sizes[0]) * self.strides[0])
        return dict(
            loss_bbox=box_gain * box_loss(ciou, pairs.share),
            loss_obj=obj_gain * obj_loss,
            loss_cls=cls_gain * class_loss(class_logits, labels, pairs.share),
        )

    def _rows_of(self, pairs: Pairs, images: Tensor, sizes: Sequence[torch.Size]) -> tuple[Tensor, ...]:
        """For each level: where its pairs' priors are, in the order image, y, x, anchor."""
        height, width = constant(tuple(map(tuple, sizes)), torch.long, images.device).index_select(0, pairs.level).T
        cell = (images * height + pairs.y) * width + pairs.x
        return (cell * self.num_base_priors + pairs.anchor).split(pairs.lengths)

    def _boxes_in_cells(self, box_logits: Tensor, boxes: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """The predicted and the true box of each pair, in units of cells and relative to the prior's own cell."""
        strides = constant(tuple(self.strides), torch.float32, boxes.device).index_select(0, pairs.level)[:, None]
        anchors = constant(self._anchors_in_cells, torch.float32, boxes.device)
        anchors = anchors.index_select(0, pairs.level * self.num_base_priors + pairs.anchor)
        cell_corner = torch.stack([pairs.x, pairs.y, pairs.x, pairs.y], dim=1)
        # The padding may hold an object without area, whose CIoU would be NaN.
        wanted = torch.where(pairs.share[:, None] > 0, boxes / strides - cell_corner, anchors)
        one_cell = constant(1.0, torch.float32, boxes.device)
        return self.bbox_coder.decode(anchors, _activate_xy(box_logits), one_cell), wanted

    def _in_crowds(self, pred_maps: Sequence[Tensor], regions: Sequence[InstanceData | None]) -> Tensor | None:
        """(B, N): whether each prior is centred in one of its image's crowd `regions`. None without any."""
        if (crowds := padded_crowds(regions, pred_maps[0].device)) is None:
            return None
        centres, _ = centres_and_sizes(AnchorGrid.of(self.prior_generator, pred_maps).anchors)
        return centred_in_crowds(centres, crowds)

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
        return self._predict_by_outputs((pred_maps,), batch_img_metas, cfg, rescale, with_nms)

    def scored_boxes(self, outputs: Outputs, image_sizes: Tensor, cfg: ConfigDict) -> ScoredBoxes:
        """A score is objectness times class; with one class, the objectness. `nms_pre` counts over all levels."""
        (pred_maps,) = outputs
        levels = by_prior(pred_maps, 5 + self.num_classes)
        box_logits, objectness, class_logits = torch.cat(levels, dim=1).detach().split([4, 1, self.num_classes], dim=2)
        limits = cfg.get('score_thr', 0), cfg.get('nms_pre', -1)
        if self.num_classes == 1:
            scores, priors, labels = best_scores(objectness, *limits)
        else:
            scores, priors, labels = best_scores(class_logits, *limits, factors=objectness[:, :, 0].float().sigmoid())

        anchors = AnchorGrid.of(self.prior_generator, pred_maps).anchors.index_select(0, priors.flatten())
        strides = for_each_prior(self.strides, levels).index_select(0, priors.flatten())
        encoded = _activate_xy(take_rows(box_logits, priors).flatten(0, 1).float())
        boxes = self.bbox_coder.decode(anchors, encoded, strides).reshape(priors.shape[0], -1, 4)
        return ScoredBoxes(clip_boxes(boxes, image_sizes), scores, labels)


def _all_objects(batch: Sequence[InstanceData]) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes (N, 4), labels (N,) and images (N,) of a batch's objects. Joined, they need no padding."""
    boxes = torch.cat([objects.bboxes for objects in batch]).float()
    images = torch.repeat_interleave(torch.tensor([len(objects) for objects in batch]))
    return boxes, torch.cat([objects.labels for objects in batch]), upload(images, boxes.device)


def _activate_xy(box_logits: Tensor) -> Tensor:
    return torch.cat([box_logits[:, :2].sigmoid(), box_logits[:, 2:]], dim=1)
