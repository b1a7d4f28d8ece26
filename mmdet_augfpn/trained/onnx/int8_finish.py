"""Rewrites what ONNX Runtime's quantiser leaves slow."""

from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from ...extras import require
from .graph import OPSET
from .scans import inner_nodes, scan_in_bytes

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

_NEAREST = dict(mode=b'nearest', nearest_mode=b'floor', coordinate_transformation_mode=b'asymmetric')
_UPSAMPLING = """
upsampling (uint8[N, C, H, W] maps, int64[4] sizes) => (uint8[N, C, Y, X] enlarged) {
    zero = Constant<value_int = 0>()
    one = Constant<value_int = 1>()
    two = Constant<value_int = 2>()
    three = Constant<value_int = 3>()
    shape = Shape(maps)
    old_height = Gather(shape, two)
    old_width = Gather(shape, three)
    height = Gather(sizes, two)
    width = Gather(sizes, three)
    y = Range(zero, height, one)
    x = Range(zero, width, one)
    scaled_y = Mul(y, old_height)
    scaled_x = Mul(x, old_width)
    old_y = Div(scaled_y, height)
    old_x = Div(scaled_x, width)
    cells = Transpose<perm = [0, 2, 3, 1]>(maps)
    wider = Gather<axis = 2>(cells, old_x)
    taller = Gather<axis = 1>(wider, old_y)
    enlarged = Transpose<perm = [0, 3, 1, 2]>(taller)
}
"""


def finish(proto: 'ModelProto') -> None:
    """Changes the quantiser's model in place."""
    scan_in_bytes(proto.graph)
    _upsample_by_gathering(proto.graph)
    _take_shapes_of_bytes(proto.graph)
    _keep_needed_nodes_in_order(proto.graph)
    del proto.opset_import[:]  # the tools list each of ONNX Runtime's own domains, though none is used
    proto.opset_import.add(domain='', version=OPSET)


def _upsample_by_gathering(graph: 'GraphProto') -> None:
    """On channels-last maps, Resize copies one byte at a time, in one thread. Gather copies whole cells."""
    onnx, dequantisers = require('onnx', 'onnx'), _dequantisers(graph)
    for node in list(graph.node):
        is_nearest = _NEAREST.items() <= {attribute.name: attribute.s for attribute in node.attribute}.items()
        if node.op_type == 'Resize' and is_nearest and len(node.input) == 4 and node.input[0] in dequantisers:
            maps, scale, zero = dequantisers[node.input[0]].input
            steps = onnx.compose.add_prefix_graph(onnx.parser.parse_graph(_UPSAMPLING), f'{node.name}/')
            outer = dict(zip((one.name for one in steps.input), (maps, node.input[3])))
            for step in steps.node:
                step.input[:] = [outer.get(name, name) for name in step.input]
            graph.node.extend(steps.node)
            node.CopyFrom(onnx.helper.make_node('DequantizeLinear', [steps.output[0].name, scale, zero], node.output))


def _dequantisers(graph: 'GraphProto') -> dict:
    """By the name of the floats that each gives."""
    return {node.output[0]: node for node in graph.node if node.op_type == 'DequantizeLinear'}


def _take_shapes_of_bytes(graph: 'GraphProto') -> None:
    """Or a whole map would be turned into floats, only to have its shape read."""
    dequantisers = _dequantisers(graph)
    for node in graph.node:
        if node.op_type == 'Shape' and node.input[0] in dequantisers:
            node.input[0] = dequantisers[node.input[0]].input[0]


def _keep_needed_nodes_in_order(graph: 'GraphProto') -> None:
    """ONNX Runtime runs a node that nothing reads, and the quantiser's order overlooks what a Scan's body reads."""
    nodes = list(graph.node)
    makers = {name: number for number, node in enumerate(nodes) for name in node.output}
    needs: dict[int, list[int]] = {}
    waiting = [makers[output.name] for output in graph.output]
    while waiting:
        if (number := waiting.pop()) not in needs:
            readers = nodes[number], *inner_nodes(nodes[number])
            needs[number] = [makers[name] for reader in readers for name in reader.input if name in makers]
            waiting += needs[number]
    del graph.node[:]
    graph.node.extend(nodes[number] for number in TopologicalSorter(needs).static_order())
