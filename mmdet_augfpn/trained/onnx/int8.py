"""Quantises the layers of an exported detector to 8 bits, with ONNX Runtime's tools."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...data import Prepared
from ...extras import require
from ..predictor import Predictor

CALIBRATION_IMAGES = 64
LAYERS = ('Conv', 'Gemm', 'MatMul')
"""These are layers if their weights are constant."""
BETWEEN_LAYERS = ('Add', 'Clip', 'Concat', 'LeakyRelu', 'MaxPool', 'Relu', 'Resize')
"""These have int8 kernels, so maps need not turn to floats for them."""
TAKE_APART = ('ArgMax', 'Gather', 'GatherElements', 'GatherND', 'Shape', 'Slice', 'Split', 'TopK')
_FIRST_INPUT_ONLY = ('Clip', 'Resize')


def calibration_pictures(predictor: Predictor, data: Prepared) -> Iterator[np.ndarray]:
    """A seeded choice of the training images, as the file takes them."""
    images = json.loads(Path(str(data.train)).read_bytes())['images']
    for index in np.random.default_rng(0).permutation(len(images))[:CALIBRATION_IMAGES]:
        yield predictor.prepare(predictor.read(Path(data.root, images[index]['file_name'])))


def quantise(source: Path, target: Path, pictures: Iterable[np.ndarray]) -> None:
    """Each activation gets the range that it has on the RGB `pictures`.

    Weights get 7 bits. On x86 without VNNI, a pair of 8-bit products is summed in 16 bits, and could overflow.
    """
    onnx, tools = require('onnx', 'onnx'), require('onnxruntime.quantization', 'onnx')
    feeds = (dict(image=picture) for picture in pictures)
    with tempfile.TemporaryDirectory() as folder:
        simplified = Path(folder, 'simplified.onnx')
        tools.quant_pre_process(source, simplified, skip_symbolic_shape=True)
        nodes = nodes_to_quantise(onnx.load(simplified).graph)
        tools.quantize_static(
            simplified,
            target,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=sorted({node.op_type for node in nodes}),
            nodes_to_quantize=[node.name for node in nodes],
            activation_type=tools.QuantType.QUInt8,
            weight_type=tools.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
        )


def nodes_to_quantise(graph: Any) -> list:
    """The hidden layers and what joins them. The layers that give scores and boxes keep their precision."""
    constants = {tensor.name for tensor in graph.initializer}
    features = _features(graph, constants)
    chosen, of_layers, quantised = [], set(), set()
    for node in graph.node:
        if features.isdisjoint(node.output):
            continue
        inputs = node.input[:1] if node.op_type in _FIRST_INPUT_ONLY else node.input
        adds_to_a_layer = node.op_type == 'Add' and constants.isdisjoint(inputs) and not of_layers.isdisjoint(inputs)
        if _is_layer(node, constants):
            of_layers.update(node.output)
        elif not (adds_to_a_layer or (node.op_type in BETWEEN_LAYERS and quantised.issuperset(inputs))):
            continue
        chosen.append(node)
        quantised.update(node.output)
    return chosen


def _features(graph: Any, constants: set[str]) -> set[str]:
    """The names of the tensors that reach a further layer whole. Scores and boxes are taken apart first."""
    features: set[str] = set()
    for node in reversed(graph.node):
        if _is_layer(node, constants) or (node.op_type not in TAKE_APART and not features.isdisjoint(node.output)):
            features.update(node.input)
    return features


def _is_layer(node: Any, constants: set[str]) -> bool:
    return node.op_type in LAYERS and node.input[1] in constants
