"""Records a detector, from a picture's bytes to the objects in it, as an ONNX graph."""

import io
import warnings
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ...extras import require
from .preprocessing import Preprocessing
from .scans import fill_in_scans

OPSET = 17  # the newest that torch 2.1 writes
MASK_CHUNKS = 8  # masks are pasted as floats, and a share of them at a time needs less memory than the result
TRACED_PICTURE = (64, 160, 3)
KEEP_UNKNOWN_OPS = torch.onnx.OperatorExportTypes.ONNX_FALLTHROUGH  # or torch prints the whole graph at the first


class WholeDetector(nn.Module):
    """`detect_padded`, with all that comes before and after it. It runs only under the tracer."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.preprocessing, self.detector = Preprocessing(model), model
        self.class_count = len(model.dataset_meta['classes'])
        self.has_masks = bool(getattr(model, 'with_mask', False))
        self.mask_threshold = model.roi_head.test_cfg['mask_thr_binary'] if self.has_masks else 0.5
        if self.mask_threshold <= 0:
            raise ValueError('its mask_thr_binary is not above 0, so its masks are not booleans within their boxes')

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """From (H, W, 3) uint8 RGB to (N, 4) boxes, (N,) scores and labels, and perhaps (N, H, W) masks."""
        given = self.preprocessing(image)
        found = self.detector.detect_padded(given.images, given.image_sizes.float())
        has_a_name = found.labels[0] < self.class_count
        rows = (found.valid[0] & has_a_name).nonzero()[:, 0]
        boxes = found.boxes[0][rows] / given.zoom[[1, 0, 1, 0]]
        outputs = boxes, found.scores[0][rows], found.labels[0][rows]
        if not self.has_masks:
            return outputs
        height, width, _ = image.shape
        return *outputs, pasted_masks(found.masks[0][rows], boxes, height, width, self.mask_threshold)


def pasted_masks(masks: Tensor, boxes: Tensor, height: int, width: int, threshold: float) -> Tensor:
    """(N, height, width) booleans, from (N, h, w) probabilities that span their (N, 4) boxes.

    Bilinear sampling is one matrix product along each axis, which needs no grid of the picture's size.
    """
    down = _bilinear_weights(boxes[:, 1], boxes[:, 3], masks.shape[1], height)
    across = _bilinear_weights(boxes[:, 0], boxes[:, 2], masks.shape[2], width).transpose(1, 2)
    columns = down @ masks  # (N, height, w)
    ends = [masks.shape[0] * chunk // MASK_CHUNKS for chunk in range(MASK_CHUNKS + 1)]
    return torch.cat([columns[start:end] @ across[start:end] >= threshold for start, end in pairwise(ends)])


def _bilinear_weights(start: Tensor, end: Tensor, cells: int, pixels: int) -> Tensor:
    """(N, pixels, cells): the share of each cell in each pixel, where the cells reach from `start` to `end`."""
    extent = (end - start).clamp(min=1e-6)
    position = (torch.arange(pixels).float() + 0.5 - start[:, None]) / extent[:, None] * cells - 0.5
    return (1 - (position[:, :, None] - torch.arange(cells).float()).abs()).clamp(min=0)


def traced(model: Any) -> Any:
    """The `onnx.ModelProto` of a model on the CPU that has `detect_padded`."""
    onnx, whole, file = require('onnx', 'onnx'), WholeDetector(model).eval(), io.BytesIO()
    shapes: dict[str, list] = dict(boxes=['objects', 4], scores=['objects'], labels=['objects'])
    if whole.has_masks:
        shapes['masks'] = ['objects', 'height', 'width']
    the_tracer: dict = dict(dynamo=False) if torch.__version__ >= '2.5' else {}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter('ignore')  # they say that a trace may not hold for other sizes, which the check tries
        torch.onnx.export(
            whole,
            (torch.zeros(TRACED_PICTURE, dtype=torch.uint8),),
            file,  # type: ignore[arg-type]
            input_names=['image'],
            output_names=list(shapes),
            dynamic_axes=dict(image={0: 'height', 1: 'width'}),
            opset_version=OPSET,
            operator_export_type=KEEP_UNKNOWN_OPS,
            **the_tracer,
        )
    proto = onnx.load_from_string(file.getvalue())
    fill_in_scans(proto)
    if unknown := sorted({node.op_type for node in proto.graph.node if node.domain}):
        raise ValueError(f'it uses {", ".join(unknown)}, which standard ONNX lacks')
    for output in proto.graph.output:
        kind = output.type.tensor_type.elem_type
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, kind, shapes[output.name]))
    return proto
