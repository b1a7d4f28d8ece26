"""The stock RoI heads for a whole batch at once, in padded shapes. A standard head is a cascade of one stage."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmcv.ops import RoIAlign
from mmdet.models import roi_heads as stock
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...ops import is_being_traced
from ..layers import AdaptiveSpatialFusion
from ..layers.pooling import Pooler
from ..padded import Detections, PaddedBatch, PaddedBoxes, sizes_of
from ..precision import widened
from ..shortcuts import is_our_class, is_watched_anywhere, may_take_shortcuts, uses_batch_statistics
from ..task_modules.suppression import is_plain_nms
from .box_detections import detections_of, refined_boxes
from .box_task import BoxTask, decodes_as_stock, has_masked_losses
from .mask_task import MaskTask, is_plain_mask_head, logits_of_class, paste_masks
from .roi_samples import RoIRows, RoISamples, can_sample_padded, sample_rois
from .traced_extraction import extract


class Branch(NamedTuple):
    """An RoI extractor, and the box or mask head that it feeds."""

    extractor: nn.Module
    head: Any

    def __call__(self, x: Sequence[Tensor], rois: Tensor) -> Any:
        return widened(self.head(extract(self.extractor, x, rois)))


class BatchedHead(stock.BaseRoIHead):
    """Gives the stock RoI head that follows it among a class's bases a padded path, which its stock methods take.

    With a hook, a slow setting or a subclass that does not say `is_batched` itself, they run the stock code.
    """

    def slow_test_setting(self) -> str | None:
        """The name of a setting with which only the stock code can detect, if there is one."""
        if not self.test_cfg or not is_plain_nms(self.test_cfg.get('nms')):
            return 'nms'
        return self._slow_part()

    def slow_train_setting(self) -> str | None:
        """The same for training."""
        if part := self._slow_part():
            return part
        if not all(map(has_masked_losses, stages_of(self.bbox_head))):
            return 'loss'
        assigners, samplers = stages_of(self.bbox_assigner), stages_of(self.bbox_sampler)
        if not self.train_cfg or not all(map(can_sample_padded, assigners, samplers)):
            return 'assigner or sampler'
        return None

    def _slow_part(self) -> str | None:
        if not vars(type(self)).get('is_batched'):
            return 'type'
        if self.with_shared_head:
            return 'shared_head'
        if not self.with_bbox or not all(map(decodes_as_stock, stages_of(self.bbox_head))):
            return 'bbox_head'
        if self.with_mask and not all(map(is_plain_mask_head, stages_of(self.mask_head))):
            return 'mask_head'
        return None

    def trains_padded(self) -> bool:
        return not (is_being_traced() or self.slow_train_setting() or is_watched_anywhere(self))

    def detects_padded(self) -> bool:
        return not (is_being_traced() or self.slow_test_setting() or is_watched_anywhere(self))

    def _has_no_stock_equal(self) -> bool:
        """Whether `test_cfg` asks for what the stock code would pass over. The padded path calls hooks too."""
        asked = [key for key in ('second_look', 'vote_iou') if (self.test_cfg or {}).get(key)]
        if asked and (setting := self.slow_test_setting()):
            raise ValueError(f'test_cfg.rcnn.{asked[0]} does not work with this {setting}. Set it to None.')
        return bool(asked) and not is_being_traced()

    def reads_channels_last(self) -> bool:
        """Whether the padded path may be given maps in that order."""
        return all(_reads_channels_last(branch.extractor) for branch in (*self._box_branches(), *self._mask_branches()))

    def _box_branches(self) -> list[Branch]:
        return list(map(Branch, stages_of(self.bbox_roi_extractor), stages_of(self.bbox_head)))

    def _mask_branches(self) -> list[Branch]:
        if not self.with_mask:
            return []
        return list(map(Branch, stages_of(self.mask_roi_extractor), stages_of(self.mask_head)))

    def loss(
        self, x: Sequence[Tensor], rpn_results_list: list[InstanceData], batch_data_samples: list[DetDataSample]
    ) -> dict:
        if not self.trains_padded():
            return super().loss(x, rpn_results_list, batch_data_samples)
        proposals = _padded_proposals(rpn_results_list, x[0].device)
        return self.loss_padded(x, *proposals, PaddedBatch.of(batch_data_samples, x[0].device))

    def loss_padded(self, x: Sequence[Tensor], proposals: Tensor, valid: Tensor, batch: PaddedBatch) -> dict:
        """The stock losses, for (B, K, 4) `proposals` of which (B, K) are `valid`."""
        losses: dict[str, Tensor] = {}
        box_branches, mask_branches = self._box_branches(), self._mask_branches()
        drop_padding = not proposals.is_cpu and uses_batch_statistics(self)
        assigners, samplers, cfgs = map(stages_of, (self.bbox_assigner, self.bbox_sampler, self.train_cfg))
        for stage, (branch, assigner, sampler, cfg) in enumerate(zip(box_branches, assigners, samplers, cfgs)):
            samples = sample_rois(assigner, sampler, proposals, valid, batch, drop_padding)
            task = BoxTask(samples, cfg)
            logits, deltas = self._solve(stage, x, branch, task, losses)
            losses |= self._of_stage(stage, dict(acc=task.accuracy(branch.head, logits)))
            if mask_branches:
                self._solve(stage, x, mask_branches[stage], MaskTask.of(samples, batch.samples, cfg), losses)
            if stage + 1 < len(box_branches):
                proposals, valid = _next_proposals(branch.head, samples, logits, deltas, batch.image_sizes)
        return losses

    def _solve(self, stage: int, x: Sequence[Tensor], branch: Branch, task: BoxTask | MaskTask, losses: dict) -> Any:
        """The outputs of `branch` for the task's RoIs. Their losses are added to `losses`."""
        features, further_losses = self._features_and_further_losses(stage, x, branch.extractor, task)
        outputs = widened(branch.head(features))
        losses |= self._of_stage(stage, task.losses(branch.head, outputs)) | further_losses
        return outputs

    def _features_and_further_losses(
        self, stage: int, x: Sequence[Tensor], extractor: nn.Module, task: BoxTask | MaskTask
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Where Consistent Supervision joins in."""
        return extract(extractor, x, task.rois), {}

    def _of_stage(self, stage: int, losses: dict[str, Tensor]) -> dict[str, Tensor]:
        """Named and weighted as a cascade has them."""
        if not isinstance(self, stock.CascadeRoIHead):
            return losses
        weight = self.stage_loss_weights[stage]
        return {f's{stage}.{name}': weight * value if 'loss' in name else value for name, value in losses.items()}

    def predict(
        self,
        x: Sequence[Tensor],
        rpn_results_list: list[InstanceData],
        batch_data_samples: list[DetDataSample],
        rescale: bool = False,
    ) -> list[InstanceData]:
        if not self.detects_padded() and not self._has_no_stock_equal():
            return super().predict(x, rpn_results_list, batch_data_samples, rescale)
        proposals = _padded_proposals(rpn_results_list, x[0].device)
        found = self.detect_padded(x, *proposals, sizes_of(batch_data_samples, x[0].device))
        return self.unpadded(found, batch_data_samples, rescale)

    def detect_padded(self, x: Sequence[Tensor], proposals: Tensor, valid: Tensor, image_sizes: Tensor) -> Detections:
        """From (B, K, 4) `proposals` of which (B, K) are `valid`, in images of (B, 2) heights and widths. It traces."""
        rows, branches = RoIRows.of(valid, drop_padding=valid.is_cpu), self._box_branches()
        if self.test_cfg.get('second_look'):  # the last stage again, on the boxes that it has just moved
            branches.append(branches[-1])
        stage_logits = []
        for stage, branch in enumerate(branches):
            logits, deltas = map(rows.spread, branch(x, rows.rois(proposals)))
            stage_logits.append(logits)
            if stage + 1 < len(branches):
                proposals = refined_boxes(branch.head, proposals, deltas, logits[:, :, :-1].argmax(dim=2), image_sizes)
        if len(branches) > 1:
            logits = torch.stack(stage_logits).mean(dim=0)
        found = detections_of(branches[-1].head, proposals, valid, logits, deltas, image_sizes, self.test_cfg)
        return found._replace(masks=self._small_masks(x, found)) if self.with_mask else found

    def _small_masks(self, x: Sequence[Tensor], found: Detections) -> Tensor:
        rows = RoIRows.of(found.valid, drop_padding=True)
        rois, labels = rows.rois(found.boxes), rows.take(found.labels)
        stages = [logits_of_class(branch.head, branch(x, rois), labels).sigmoid() for branch in self._mask_branches()]
        return rows.spread(torch.stack(stages).mean(dim=0)) * found.valid[:, :, None, None]

    def unpadded(self, found: Detections, images: list[DetDataSample], rescale: bool) -> list[InstanceData]:
        """What the stock `predict` returns."""
        if found.masks is None:
            return (found.rescaled(images) if rescale else found).unpadded()
        results, head = found.unpadded(), stages_of(self.mask_head)[-1]
        for result, small_masks, image in zip(results, found.masks, images):
            paste_masks(head, result, small_masks[: len(result)], image, self.test_cfg, rescale)
        return results


@MODELS.register_module()
class FastStandardRoIHead(BatchedHead, stock.StandardRoIHead):
    """`StandardRoIHead`."""

    is_batched = True


@MODELS.register_module()
class FastCascadeRoIHead(BatchedHead, stock.CascadeRoIHead):
    """`CascadeRoIHead`."""

    is_batched = True


def stages_of(part: Any) -> Sequence[Any]:
    """Each stage's module or config: a cascade's list, or else a list of the one."""
    return list(part) if isinstance(part, list | tuple | nn.ModuleList) else [part]


def _reads_channels_last(extractor: nn.Module) -> bool:
    """Only our own extractors do, and only with their `pool`."""
    has_our_pool = is_our_class(extractor) and isinstance(getattr(extractor, 'pool', None), Pooler)
    return has_our_pool and may_take_shortcuts(extractor, RoIAlign, AdaptiveSpatialFusion)


def _padded_proposals(proposals: list[InstanceData], device: torch.device) -> tuple[Tensor, Tensor]:
    padded = PaddedBoxes.of(proposals, device)
    return widened((padded.boxes, padded.valid))


@torch.no_grad()
def _next_proposals(
    head: stock.BBoxHead, samples: RoISamples, logits: Tensor, deltas: Tensor, image_sizes: Tensor
) -> tuple[Tensor, Tensor]:
    """A stage's samples, refined, and their mask. It leaves out the objects, which the next sampler adds again."""
    labels = torch.where(samples.positive, samples.labels, logits[:, :-1].argmax(dim=1))
    boxes, deltas, labels = map(samples.rows.spread, (samples.rois[:, 1:], deltas, labels))
    return refined_boxes(head, boxes, deltas, labels, image_sizes), samples.rows.spread(
        samples.valid & ~samples.is_object
    )
