"""What a stock `FCNMaskHead` does with its outputs, for all RoIs of a batch at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from mmcv.ops import roi_align
from mmdet.models.roi_heads import FCNMaskHead
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BaseInstanceMasks, BitmapMasks, mask_target
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn.modules.utils import _pair

from ...ops import row_chunks, upload
from ..shortcuts import keeps_methods
from .box_task import repeated
from .roi_samples import RoISamples

_RESTATED = ('get_targets', 'loss_and_target', 'predict_by_feat', '_predict_by_feat_single')
PIXELS_FOR_A_PAIR = 10
"""A pixel of a mask in float32 takes a tenth of the memory that `row_chunks` expects of an entry."""


def is_plain_mask_head(head: nn.Module) -> bool:
    return keeps_methods(head, FCNMaskHead, _RESTATED)


class MaskTask(NamedTuple):
    """To segment the objects of P positive RoIs."""

    rois: Tensor
    """(P, 5)."""
    labels: Tensor
    """(P,)."""
    targets: Tensor
    """(P, h, w)."""

    @classmethod
    def of(cls, samples: RoISamples, images: Sequence[DetDataSample], train_cfg: ConfigDict) -> 'MaskTask':
        """Without padding: most of the room for positives is empty, and a mask head costs far more than a wait."""
        rows = samples.positive.nonzero().squeeze(1)
        rois, masks = samples.rois[rows], [image.gt_instances.masks for image in images]
        owners = torch.stack([rois[:, 0].long(), samples.objects[rows]], dim=1).cpu()
        crop = _crop_bitmaps if all(type(image) is BitmapMasks for image in masks) else _crop_on_the_host
        return cls(rois, samples.labels[rows], crop(masks, owners, rois[:, 1:].float(), train_cfg))

    def losses(self, head: FCNMaskHead, outputs: Tensor, repeats: int = 1) -> dict[str, Tensor]:
        """`loss_mask`, as a mean over the logits for all RoIs, `repeats` times one after another."""
        if not len(self.rois):
            return dict(loss_mask=outputs.sum())
        channels = torch.zeros_like(self.labels) if head.class_agnostic else self.labels
        return dict(loss_mask=head.loss_mask(outputs, *repeated((self.targets, channels), repeats)))


def _crop_bitmaps(masks: Sequence[BitmapMasks], owners: Tensor, boxes: Tensor, train_cfg: ConfigDict) -> Tensor:
    """(P, h, w): each of the (P, 4) `boxes`, cut from the mask that its row of `owners` names by image and object.

    A mask is uploaded once, however many boxes it has, and not at all without one.
    """
    size, device = _pair(train_cfg.mask_size), boxes.device
    rows_by_shape: dict[tuple, dict[tuple, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, (image, instance) in enumerate(owners.tolist()):
        rows_by_shape[masks[image].height, masks[image].width][image, instance].append(row)

    targets = boxes.new_zeros(len(boxes), *size)
    for (height, width), rows_of in rows_by_shape.items():  # with `pad_mask`, a batch has one shape
        for chunk in row_chunks(len(rows_of), height * width // PIXELS_FOR_A_PAIR):
            needed = list(rows_of)[chunk]
            bitmaps = torch.from_numpy(np.stack([masks[image].masks[instance] for image, instance in needed]))
            pairs = [(row, bitmap) for bitmap, owner in enumerate(needed) for row in rows_of[owner]]
            rows, bitmap = upload(torch.tensor(pairs), device).T
            rois = torch.cat([bitmap[:, None].float(), boxes[rows].clamp_(min=0)], dim=1)
            rois[:, 1::2].clamp_(max=width)
            rois[:, 2::2].clamp_(max=height)
            targets[rows] = roi_align(upload(bitmaps, device).float()[:, None], rois, size, 1.0, 0, 'avg', True)[:, 0]
    return targets if train_cfg.get('soft_mask_target') else (targets >= 0.5).float()


def _crop_on_the_host(masks: Sequence[BaseInstanceMasks], owners: Tensor, boxes: Tensor, cfg: ConfigDict) -> Tensor:
    """The same for polygons, which only the host can draw."""
    counts = owners[:, 0].bincount(minlength=len(masks)).tolist()
    targets = mask_target(boxes.to('cpu', copy=True).split(counts), owners[:, 1].split(counts), masks, cfg)
    return upload(targets, boxes.device)


def logits_of_class(head: FCNMaskHead, logits: Tensor, labels: Tensor) -> Tensor:
    """(R, h, w) from the head's (R, classes, h, w) `logits`, for the (R,) `labels`."""
    if head.class_agnostic:
        return logits[:, 0]
    return logits.gather(1, labels[:, None, None, None].expand(-1, 1, logits.shape[2], logits.shape[3]))[:, 0]


def paste_masks(
    head: FCNMaskHead, found: InstanceData, small_masks: Tensor, image: DetDataSample, cfg: ConfigDict, rescale: bool
) -> None:
    """Gives one image's detections their full-size `masks`, from (N, h, w) probabilities, and rescales their boxes."""
    unlabelled = InstanceData(bboxes=found.bboxes, labels=torch.zeros_like(found.labels))  # one channel is left
    (pasted,) = head.predict_by_feat([small_masks.logit()[:, None]], [unlabelled], [image.metainfo], cfg, rescale)
    found.bboxes, found.masks = pasted.bboxes, pasted.masks
