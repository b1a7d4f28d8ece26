"""One-stage detectors that keep their maps channels-last up to the head, and detect in one traceable pass."""

from mmdet.models.detectors import YOLOV3, RetinaNet, SingleStageDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from torch import Tensor

from ..dense_heads.padded_head import PaddedDenseHead
from ..padded import Detections
from .features import channels_last_features
from .padded_detector import PaddedDetector


@MODELS.register_module()
class FastSingleStageDetector(PaddedDetector, SingleStageDetector):
    """`SingleStageDetector`. With any head but `FastRetinaHead` and `YOLOv5CrossGridHead` it runs the stock code."""

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict:
        return self.bbox_head.loss(self._features(batch_inputs), batch_data_samples)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        found = self.bbox_head.predict(self._features(batch_inputs), batch_data_samples, rescale=rescale)
        return self.add_pred_to_datasample(batch_data_samples, found)

    def _detect(self, images: Tensor, image_sizes: Tensor) -> Detections:
        head = self.bbox_head
        return head.detect_by_feat(head(self._features(images)), image_sizes, ConfigDict(head.test_cfg))

    def slow_test_setting(self) -> str | None:
        if not isinstance(self.bbox_head, PaddedDenseHead):
            return 'bbox_head'
        if setting := self.bbox_head.slow_setting():
            return f'bbox_head.{setting}'
        return None if self.bbox_head.detects_padded(self.bbox_head.test_cfg) else 'test_cfg.nms'

    def _features(self, images: Tensor) -> tuple[Tensor, ...]:
        if isinstance(self.bbox_head, PaddedDenseHead) and self.bbox_head.may_read_channels_last():
            return channels_last_features(self, images)
        return self.extract_feat(images)


@MODELS.register_module()
class FastRetinaNet(FastSingleStageDetector, RetinaNet):
    """`RetinaNet`."""


@MODELS.register_module()
class FastYOLOV3(FastSingleStageDetector, YOLOV3):
    """`YOLOV3`, for the cross-grid head."""
