"""The stock two-stage detectors, which here pass a padded batch from head to head instead of lists of images."""

import torch
from mmdet.models.detectors import CascadeRCNN, FasterRCNN, MaskRCNN, TwoStageDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from torch import Tensor

from ..padded import Detections, PaddedBatch, sizes_of
from .features import channels_last_features
from .padded_detector import PaddedDetector
from .roi_heads import BatchedHead
from .rpn_head import FastRPNHead


class _BatchedDetector(PaddedDetector, TwoStageDetector):
    """Where a head has to run the stock code, so does the detector. The other head still takes its padded path."""

    def slow_test_setting(self) -> str | None:
        if not self._has_our_heads():
            return 'rpn_head or roi_head'
        if setting := self.rpn_head.slow_test_setting(self.rpn_head.test_cfg):
            return f'rpn_head.{setting}'
        if setting := self.roi_head.slow_test_setting():
            return f'roi_head.{setting}'
        return None

    def _has_our_heads(self) -> bool:
        rpn_head, roi_head = getattr(self, 'rpn_head', None), getattr(self, 'roi_head', None)
        return type(rpn_head) is FastRPNHead and isinstance(roi_head, BatchedHead)

    def _features(self, images: Tensor) -> tuple[Tensor, ...]:
        if self.roi_head.reads_channels_last():
            return channels_last_features(self, images)
        return self.extract_feat(images)

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict:
        cfg = self.train_cfg.get('rpn_proposal', self.test_cfg.rpn)
        if not (self._has_our_heads() and self.rpn_head.trains_padded(cfg) and self.roi_head.trains_padded()):
            return super().loss(batch_inputs, batch_data_samples)
        batch = PaddedBatch.of(batch_data_samples, batch_inputs.device)
        x = self._features(batch_inputs)
        losses = self.rpn_head.loss_padded(x, batch)  # first: autocast reuses the weights that it has cast
        proposals = self.rpn_head.propose(x, batch.image_sizes, cfg)
        return losses | self.roi_head.loss_padded(x, proposals.boxes, proposals.valid, batch)

    def parse_losses(self, losses: dict) -> tuple[Tensor, dict]:
        """As the stock method, which launches three operations for each loss even if that is a single number."""
        if not all(isinstance(value, Tensor) and value.numel() == 1 for value in losses.values()):
            return super().parse_losses(losses)
        values = {name: value.reshape(()) for name, value in losses.items()}
        total = torch.stack([value for name, value in values.items() if 'loss' in name]).sum()
        return total, {'loss': total, **values}

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        brings_proposals = batch_data_samples[0].get('proposals') is not None
        is_batched = self._has_our_heads() and self.rpn_head.detects_padded() and self.roi_head.detects_padded()
        if brings_proposals or not is_batched:
            return super().predict(batch_inputs, batch_data_samples, rescale)
        found = self._detect(batch_inputs, sizes_of(batch_data_samples, batch_inputs.device))
        return self.add_pred_to_datasample(
            batch_data_samples, self.roi_head.unpadded(found, batch_data_samples, rescale)
        )

    def _detect(self, images: Tensor, image_sizes: Tensor) -> Detections:
        x = self._features(images)
        proposals = self.rpn_head.propose(x, image_sizes, self.rpn_head.test_cfg)
        return self.roi_head.detect_padded(x, proposals.boxes, proposals.valid, image_sizes)


@MODELS.register_module()
class FastFasterRCNN(_BatchedDetector, FasterRCNN):
    """`FasterRCNN`."""


@MODELS.register_module()
class FastMaskRCNN(_BatchedDetector, MaskRCNN):
    """`MaskRCNN`."""


@MODELS.register_module()
class FastCascadeRCNN(_BatchedDetector, CascadeRCNN):
    """`CascadeRCNN`."""
