"""Chooses the nodes of a graph that work in 8 bits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .scans import rows_of

if TYPE_CHECKING:
    from onnx import NodeProto

LAYERS = ('Conv', 'Gemm', 'MatMul')
"""These are layers if their weights are constant."""
MOVE = ('Gather', 'Reshape', 'Transpose')
BETWEEN_LAYERS = ('Add', 'Clip', 'Concat', 'LeakyRelu', 'MaxPool', 'Relu', 'Resize', *MOVE)
"""These have int8 kernels, so maps need not turn to floats for them."""
TAKE_APART = ('ArgMax', 'Gather', 'GatherElements', 'GatherND', 'Shape', 'Slice', 'Split', 'TopK')
LONGEST_STEM = 18  # layers: MobileNetV2's down to stride 8. A ResNet has no narrow ones.
WIDE_ENOUGH = 64  # output channels
_FIRST_INPUT_ONLY = ('Clip', 'Resize', *MOVE)

Shapes = dict[str, tuple[int, ...]]
"""Of a graph's constants, by name."""


def nodes_to_quantise(nodes: Sequence['NodeProto'], constants: Shapes) -> list['NodeProto']:
    """The hidden layers and what joins them. The stem stays float32, and so do the scores and the boxes."""
    features, bins = _features(nodes, constants) - _stem_outputs(nodes, constants), _pooled_bins(nodes)
    chosen, of_layers, quantised = [], set[str](), set[str]()
    for node in nodes:
        inputs = node.input[:1] if node.op_type in _FIRST_INPUT_ONLY else node.input
        is_hidden = not features.isdisjoint(node.output)
        takes_bins = node.op_type in (*MOVE, 'MatMul') and not bins.isdisjoint(inputs)
        adds_to_a_layer = (
            node.op_type == 'Add' and constants.keys().isdisjoint(inputs) and not of_layers.isdisjoint(inputs)
        )
        stays_quantised = node.op_type in BETWEEN_LAYERS and quantised.issuperset(inputs)
        if node.op_type == 'MatMul' and _is_layer(node, constants):  # its kernel gives floats
            chosen.append(node)
        elif takes_bins or (is_hidden and (_is_layer(node, constants) or adds_to_a_layer or stays_quantised)):
            chosen.append(node)
            quantised.update(node.output)
            of_layers.update(node.output if _is_layer(node, constants) else ())
    return chosen


def _features(nodes: Sequence['NodeProto'], constants: Shapes) -> set[str]:
    """The names of the tensors that reach a further layer whole. Scores and boxes are taken apart first."""
    features = {rows_of(node) for node in nodes if node.op_type == 'Scan'}
    for node in reversed(nodes):
        if _is_layer(node, constants) or (node.op_type not in TAKE_APART and not features.isdisjoint(node.output)):
            features.update(node.input)
    return features


def _pooled_bins(nodes: Sequence['NodeProto']) -> set[str]:
    """What the Scans give, in any order and shape."""
    bins: set[str] = set()
    for node in nodes:
        if node.op_type == 'Scan' or (node.op_type in MOVE and node.input[0] in bins):
            bins.update(node.output)
    return bins


def _stem_outputs(nodes: Sequence['NodeProto'], constants: Shapes) -> set[str]:
    """The first layers, up to the last narrow one. Those do not average errors out, and gain little speed."""
    stem = [node for node in nodes if node.op_type == 'Conv' and _is_layer(node, constants)][:LONGEST_STEM]
    while stem and constants[stem[-1].input[1]][0] >= WIDE_ENOUGH:
        stem.pop()
    return {conv.output[0] for conv in stem}


def _groups(node: 'NodeProto') -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == 'group'), 1)


def is_depthwise(node: 'NodeProto', constants: Shapes) -> bool:
    return _groups(node) > 1 and constants[node.input[1]][:2] == (_groups(node), 1)


def _is_layer(node: 'NodeProto', constants: Shapes) -> bool:
    return node.op_type in LAYERS and node.input[1] in constants
