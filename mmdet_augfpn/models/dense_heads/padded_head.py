"""From a dense head's outputs to its detections, for a whole batch in fixed shapes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import cached_on_device, in_original_pixels, shorter_sides
from ..padded import Detections, sizes_of
from ..shortcuts import is_our_class, may_take_shortcuts
from ..task_modules.suppression import is_plain_nms, suppress

Outputs = tuple[Sequence[Tensor], ...]
"""What a dense head's `forward` gives: for each kind of output, one (B, anchors * values, H, W) map a level."""


class ScoredBoxes(NamedTuple):
    """K candidates for each of B images, before NMS and in no order."""

    boxes: Tensor
    """(B, K, 4) float32."""
    scores: Tensor
    """(B, K) float32. Those that are not above `score_thr` are padding."""
    labels: Tensor
    """(B, K)."""


class PaddedDenseHead(BaseDenseHead):
    """A dense head that says what its `scored_boxes` are. This class filters and suppresses them, as stock heads do."""

    has_float32_boxes = True

    @abstractmethod
    def scored_boxes(self, outputs: Outputs, image_sizes: Tensor, cfg: ConfigDict) -> ScoredBoxes:
        """The `nms_pre` best, for images of (B, 2) heights and widths. It traces."""

    def slow_setting(self) -> str | None:
        """The name of a setting with which there are no `scored_boxes`, if there is one."""
        return None

    def may_read_channels_last(self) -> bool:
        """Whether no other code would see the maps that this head is given."""
        return is_our_class(self) and may_take_shortcuts(self)

    def detect_by_feat(
        self, outputs: Outputs, image_sizes: Tensor, cfg: ConfigDict, scale_factors: Tensor | None = None
    ) -> Detections:
        """For a `cfg` with which the head `detects_padded`. It traces.

        With (B, 2) `scale_factors` along x and y, the boxes are in pixels of the original images.
        """
        boxes, scores, labels = self.scored_boxes(outputs, image_sizes, cfg)
        if scale_factors is not None:
            boxes = in_original_pixels(boxes, scale_factors)
        valid = scores > cfg.get('score_thr', 0)
        if cfg.get('min_bbox_size', -1) >= 0:
            valid = valid & (shorter_sides(boxes) > cfg.min_bbox_size)
        return suppress(boxes, scores, labels, valid, cfg)

    def detects_padded(self, cfg: ConfigDict | None) -> bool:
        """False with a `slow_setting`, and unless `cfg` asks for plain greedy NMS."""
        return not self.slow_setting() and is_plain_nms((cfg or {}).get('nms'))

    def _predict_by_outputs(
        self, outputs: Outputs, metas: Sequence[dict], cfg: ConfigDict | None, rescale: bool, with_nms: bool
    ) -> list[InstanceData]:
        """`predict_by_feat`. Any other kind of NMS is left to the stock code, image by image."""
        cfg, device = ConfigDict(cfg or self.test_cfg), outputs[0][0].device
        image_sizes = sizes_of(metas, device)
        if with_nms and self.detects_padded(cfg):
            scale_factors = sizes_of(metas, device, 'scale_factor') if rescale else None
            return self.detect_by_feat(outputs, image_sizes, cfg, scale_factors).unpadded()
        results = []
        for boxes, scores, labels, meta in zip(*self.scored_boxes(outputs, image_sizes, cfg), metas):
            found = InstanceData(bboxes=boxes, scores=scores, labels=labels)[scores > cfg.get('score_thr', 0)]
            results.append(self._bbox_post_process(found, cfg, rescale, with_nms, meta))
        return results


def by_prior(maps: Sequence[Tensor], values: int) -> list[Tensor]:
    """For each level, (B, priors, `values`) in the order y, x, anchor. Of channels-last maps these are views."""
    return [level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, values) for level in maps]


def for_each_prior(values: Sequence[float], levels: Sequence[Tensor]) -> Tensor:
    """(N,) float32: each level's value, for all of its priors. `levels` are from `by_prior`."""
    return _repeated(tuple(values), tuple(level.shape[1] for level in levels), levels[0].device)


@cached_on_device
def _repeated(values: tuple[float, ...], counts: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.cat([torch.full((count,), float(value), device=device) for value, count in zip(values, counts)])
