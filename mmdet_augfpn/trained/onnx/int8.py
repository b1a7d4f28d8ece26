"""Quantises the layers of an exported detector to 8 bits, with ONNX Runtime's tools."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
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
LONGEST_STEM = 4  # layers
WIDE_ENOUGH = 64  # input channels, with which the stem ends
_FIRST_INPUT_ONLY = ('Clip', 'Resize')

Shapes = dict[str, tuple[int, ...]]
"""Of a graph's constants, by name."""


def calibration_pictures(predictor: Predictor, data: Prepared) -> Iterator[np.ndarray]:
    """A seeded choice of the training images, as the file takes them."""
    images = json.loads(Path(str(data.train)).read_bytes())['images']
    for index in np.random.default_rng(0).permutation(len(images))[:CALIBRATION_IMAGES]:
        yield predictor.prepare(predictor.read(Path(data.root, images[index]['file_name'])))


def quantise(source: Path, target: Path, pictures: Iterable[np.ndarray]) -> None:
    """Each activation gets the range that it has on the RGB `pictures`.

    Weights get 7 bits: x86 without VNNI sums each pair of products in 16 bits, which 8-bit weights could overflow.
    Depthwise layers, which are the most sensitive, have kernels without that limit, and get all 8.
    """
    onnx, tools = require('onnx', 'onnx'), require('onnxruntime.quantization', 'onnx')
    feeds = (dict(image=picture) for picture in pictures)
    with tempfile.TemporaryDirectory() as folder:
        simplified = Path(folder, 'simplified.onnx')
        tools.quant_pre_process(source, simplified, skip_symbolic_shape=True)
        graph = onnx.load(simplified).graph
        constants = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        nodes = nodes_to_quantise(graph.node, constants)
        eight_bits = dict(quant_type=tools.QuantType.QInt8, axis=0, reduce_range=False)
        exceptions = {node.input[1]: [eight_bits] for node in nodes if _is_depthwise(node, constants)}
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
            extra_options=dict(TensorQuantOverrides=exceptions),
        )


def nodes_to_quantise(nodes: Sequence, constants: Shapes) -> list:
    """The hidden layers and what joins them. The stem, and the layers that give scores and boxes, stay float32."""
    features = _features(nodes, constants) - _stem_outputs(nodes, constants)
    chosen, of_layers, quantised = [], set[str](), set[str]()
    for node in nodes:
        if features.isdisjoint(node.output):
            continue
        inputs = node.input[:1] if node.op_type in _FIRST_INPUT_ONLY else node.input
        adds_to_a_layer = (
            node.op_type == 'Add' and constants.keys().isdisjoint(inputs) and not of_layers.isdisjoint(inputs)
        )
        if _is_layer(node, constants):
            of_layers.update(node.output)
        elif not (adds_to_a_layer or (node.op_type in BETWEEN_LAYERS and quantised.issuperset(inputs))):
            continue
        chosen.append(node)
        quantised.update(node.output)
    return chosen


def _features(nodes: Sequence, constants: Shapes) -> set[str]:
    """The names of the tensors that reach a further layer whole. Scores and boxes are taken apart first."""
    features: set[str] = set()
    for node in reversed(nodes):
        if _is_layer(node, constants) or (node.op_type not in TAKE_APART and not features.isdisjoint(node.output)):
            features.update(node.input)
    return features


def _stem_outputs(nodes: Sequence, constants: Shapes) -> set[str]:
    """The first layers have too few channels to average errors out, and too few to gain much speed."""
    first = islice((node for node in nodes if node.op_type == 'Conv' and _is_layer(node, constants)), LONGEST_STEM)
    narrow = takewhile(lambda conv: constants[conv.input[1]][1] * _groups(conv) < WIDE_ENOUGH, first)
    return {conv.output[0] for conv in narrow}


def _groups(node: Any) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == 'group'), 1)


def _is_depthwise(node: Any, constants: Shapes) -> bool:
    return _groups(node) > 1 and constants[node.input[1]][:2] == (_groups(node), 1)


def _is_layer(node: Any, constants: Shapes) -> bool:
    return node.op_type in LAYERS and node.input[1] in constants
