"""Cross-grid matching and loss against the usual way to write them: level by level, with plain autograd."""

from functools import partial

import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import complete_box_iou_loss

from mmdet_augfpn.engine import device
from mmdet_augfpn.models.dense_heads import YOLOv5CrossGridHead
from mmdet_augfpn.models.dense_heads.cross_grid_head import DEFAULT_ANCHORS
from mmdet_augfpn.tables import markdown_table

from .timing import medians, versus

IMAGES, SIDE, CLASSES, STRIDES = 16, 640, 80, (8, 16, 32)


def per_level_targets(objects: Tensor, sizes: list) -> list[tuple]:
    """`objects` are rows of image, label, centre x and y, width and height."""
    levels = []
    shifts = objects.new_tensor([[0, 0], [-1, 0], [0, -1], [1, 0], [0, 1]])
    for stride, shapes, (height, width) in zip(STRIDES, DEFAULT_ANCHORS['base_sizes'], sizes):
        anchors, grid = objects.new_tensor(shapes) / stride, objects.new_tensor([width, height])
        rows = objects / objects.new_tensor([1, 1, *[stride] * 4])
        rows = torch.cat([rows.repeat(3, 1, 1), torch.arange(3).to(rows)[:, None, None].expand(3, len(rows), 1)], 2)
        ratios = rows[..., 4:6] / anchors[:, None]
        rows = rows[torch.maximum(ratios, 1 / ratios).amax(2) < 4]
        centres = rows[:, 2:4]
        before, after = (centres % 1 < 0.5) & (centres > 1), (centres % 1 > 0.5) & (centres < grid - 1)
        used = torch.cat([torch.ones_like(before[:, :1]), before, after], 1).T
        rows = rows.repeat(5, 1, 1)[used]
        cells = (rows[:, 2:4].floor() + shifts[:, None].expand(5, len(centres), 2)[used]).clamp(min=0).minimum(grid - 1)
        anchor, (x, y) = rows[:, 6].long(), cells.long().T
        boxes = torch.cat([rows[:, 2:4] - cells, rows[:, 4:6]], 1)
        levels.append(((rows[:, 0].long(), anchor, y, x), rows[:, 1].long(), boxes, anchors[anchor]))
    return levels


def per_level_loss(logits: list[Tensor], objects: Tensor) -> Tensor:
    """`logits` are (B, A, H, W, 5 + classes)."""

    def corners(centres: Tensor, sizes: Tensor) -> Tensor:
        return torch.cat([centres - sizes / 2, centres + sizes / 2], 1)

    loss = logits[0].new_zeros(())
    targets = per_level_targets(objects, [level.shape[2:4] for level in logits])
    for level, balance, (where, labels, boxes, anchors) in zip(logits, (4, 1, 0.4), targets):
        objectness = torch.zeros_like(level[..., 0])
        if len(labels):
            xy, wh, _, classes = level[where].split([2, 2, 1, level.shape[-1] - 5], 1)
            found = corners(2 * xy.sigmoid() - 0.5, (2 * wh.sigmoid()) ** 2 * anchors)
            ciou_loss = complete_box_iou_loss(found, corners(boxes[:, :2], boxes[:, 2:]))
            objectness[where] = (1 - ciou_loss.detach()).clamp(min=0)
            one_hot = torch.zeros_like(classes).scatter_(1, labels[:, None], 1)
            loss = loss + 0.05 * ciou_loss.mean() + 0.5 * F.binary_cross_entropy_with_logits(classes, one_hot)
        loss = loss + balance * F.binary_cross_entropy_with_logits(level[..., 4], objectness)
    return loss * len(logits[0])


def inputs(per_image: int, images: int = IMAGES, side: int = SIDE) -> tuple:
    """The same random batch in each side's own form: logits and objects; prediction maps and instances."""
    torch.manual_seed(0)
    count = images * per_image
    centres, sizes = torch.rand(count, 2) * side, 8 * 2 ** (4.5 * torch.rand(count, 1) + torch.rand(count, 2))
    labels, image = torch.randint(CLASSES, (count,)), torch.arange(count) // per_image
    objects = torch.cat([image[:, None], labels[:, None], centres, sizes], 1).to(device())
    boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
    instances = [InstanceData(bboxes=boxes[image == i], labels=labels[image == i]).to(device()) for i in range(images)]
    logits = [torch.randn(images, 3, side // s, side // s, 5 + CLASSES, device=device()) for s in STRIDES]
    maps = [
        level.permute(0, 1, 4, 2, 3).flatten(1, 2).contiguous(memory_format=torch.channels_last) for level in logits
    ]
    return [t.requires_grad_() for t in logits], objects, [t.requires_grad_() for t in maps], instances


def run(repeats: int) -> str:
    head, rows = YOLOv5CrossGridHead(CLASSES, 1), []

    def stock_step(logits: list[Tensor], objects: Tensor) -> None:
        torch.autograd.grad(per_level_loss(logits, objects), logits)

    def our_step(maps: list[Tensor], instances: list) -> None:
        torch.autograd.grad(list(head.loss_by_feat(maps, instances, []).values()), maps)

    for per_image in (1, 30, 1000):
        logits, objects, maps, instances = inputs(per_image)
        sizes, boxes = [level.shape[2:] for level in maps], torch.cat([one.bboxes for one in instances])
        matching = dict(
            stock=partial(per_level_targets, objects, sizes), ours=partial(head.assigner.match, boxes, sizes)
        )
        loss = dict(stock=partial(stock_step, logits, objects), ours=partial(our_step, maps, instances))
        rows.append(versus(f'Matching, {per_image} an image', medians(matching, 20 * repeats)))
        rows.append(versus(f'Loss forward and backward, {per_image} an image', medians(loss, 3 * repeats)))
    return markdown_table([f'Cross-grid, {IMAGES} images of {SIDE} px', 'Per level, ms', 'Ours, ms', 'Speed-up'], rows)
