"""Quantises an exported detector to 8 bits, with ONNX Runtime's tools."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from ...data import Prepared
from ...engine.progress import Meter
from ...extras import require
from .int8_choice import is_depthwise, nodes_to_quantise
from .int8_finish import finish
from .runtime import OnnxPredictor

CALIBRATION_IMAGES = 64


def calibration_files(data: Prepared) -> list[Path]:
    """A seeded choice of the training images."""
    if data.train is None:
        raise ValueError(f'{data.root} has no training images to calibrate on. Name some with --train-ann.')
    images = json.loads(Path(data.train).read_bytes())['images']
    chosen = np.random.default_rng(0).permutation(len(images))[:CALIBRATION_IMAGES]
    return [Path(data.root, images[index]['file_name']) for index in chosen]


def quantise(source: OnnxPredictor, target: Path, images: Sequence[Path]) -> None:
    """Each activation gets the range that it has on the `images`.

    Weights get 7 bits: x86 without VNNI sums each pair of products in 16 bits, which 8-bit weights could overflow.
    Depthwise layers, which are the most sensitive, have kernels without that limit, and get all 8.
    """
    onnx, tools = require('onnx', 'onnx'), require('onnxruntime.quantization', 'onnx')
    with tempfile.TemporaryDirectory() as folder:
        simplified = Path(folder, 'simplified.onnx')
        tools.quant_pre_process(source.path, simplified, skip_symbolic_shape=True)
        graph = onnx.load(simplified).graph
        constants = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        nodes = nodes_to_quantise(graph.node, constants)
        eight_bits = dict(quant_type=tools.QuantType.QInt8, axis=0, reduce_range=False)
        exceptions = {node.input[1]: [eight_bits] for node in nodes if is_depthwise(node, constants)}
        with np.errstate(invalid='ignore'), closing(Meter('Calibrating')) as meter:  # it also scales the padding, -inf
            tools.quantize_static(
                simplified,
                target,
                _Feeds(source, images, meter),
                op_types_to_quantize=sorted({node.op_type for node in nodes}),
                nodes_to_quantize=[node.name for node in nodes],
                activation_type=tools.QuantType.QUInt8,
                weight_type=tools.QuantType.QInt8,
                per_channel=True,
                reduce_range=True,
                extra_options=dict(
                    TensorQuantOverrides=exceptions,
                    OpTypesToExcludeOutputQuantization=['MatMul'],
                    ForceQuantizeNoInputCheck=True,  # for what follows a Scan
                    CalibStridedMinMax=1,
                ),
            )
    quantised = onnx.load(target)
    finish(quantised)
    onnx.save(quantised, target)


class _Feeds:
    """The quantiser's data reader. Asked for one image at a time, it keeps no image's masks."""

    def __init__(self, predictor: OnnxPredictor, images: Sequence[Path], meter: Meter) -> None:
        self.predictor, self.images, self.meter = predictor, images, meter
        self.waiting = list(images)

    def __len__(self) -> int:
        return len(self.images)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.waiting = list(self.images[start_index:end_index])
        self.meter.advance(start_index / len(self), f'image {end_index}/{len(self)}')

    def get_next(self) -> dict | None:
        return dict(image=self.predictor.prepare(self.predictor.read(self.waiting.pop()))) if self.waiting else None
