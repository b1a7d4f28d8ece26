"""The loop over the windows of `windows.py`, in ONNX's own text: in floats, and in 8 bits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...extras import require

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto

_DOMAIN = 'augfpn'
PLACEHOLDER = f'{_DOMAIN}::Windows'

# One step, for G windows of which the largest has h x w cells. It reads the (N, C) `rows` from the graph around it.
_STEP = """
windows (
    int64[G, S, 1] all_y, int64[G, 1, T] all_x, float[G, H, S] all_down, float[G, 1, W, T] all_across,
    int64[1] h, int64[1] w
) => ({kind}[G, H, W, C] bins)
<int64[1] start = {{0}}, int64[1] second = {{1}}, int64[1] last = {{-1}}, int64[3] as_lines = {{0, 0, -1}},
 int64[2] same_two = {{0, 0}}>
{{
    y = Slice(all_y, start, h, second)
    x = Slice(all_x, start, w, last)
    down = Slice(all_down, start, h, last)
    across = Slice(all_across, start, w, last)
    index = Add(y, x)
    window = Gather(rows, index)
    lines = Reshape(window, as_lines)
    {down}
    shape = Concat<axis = 0>(same_two, w, last)
    columns = Reshape(summed, shape)
    {across}
}}
"""
_IN_FLOATS = _STEP.format(kind='float', down='summed = MatMul(down, lines)', across='bins = MatMul(across, columns)')
_IN_BYTES = _STEP.format(
    kind='uint8',
    down="""d, d_scale, d_zero = DynamicQuantizeLinear(down)
        summed = QLinearMatMul(d, d_scale, d_zero, lines, scale, zero, scale, zero)""",
    across="""a, a_scale, a_zero = DynamicQuantizeLinear(across)
        bins = QLinearMatMul(a, a_scale, a_zero, columns, scale, zero, bins_scale, bins_zero)""",
)


def fill_in_scans(proto: 'ModelProto') -> None:
    """Puts a standard Scan in the place of each placeholder."""
    for node in proto.graph.node:
        if node.domain == _DOMAIN:
            rows, *scanned = node.input
            node.CopyFrom(_scan(node.name, scanned, node.output[0], _IN_FLOATS, rows=rows))
    del proto.opset_import[1:]


def rows_of(scan: 'NodeProto') -> str:
    """The name of the table that it pools from."""
    return next(node.input[0] for node in inner_nodes(scan) if node.op_type == 'Gather')


def scan_in_bytes(graph: 'GraphProto') -> None:
    """The quantiser leaves a Scan in floats. Where it has quantised the rows and the bins, this joins the two."""
    quantisers = {node.input[0]: node for node in graph.node if node.op_type == 'QuantizeLinear'}
    for scan in [node for node in graph.node if node.op_type == 'Scan']:
        if (rows := quantisers.get(rows_of(scan))) and (bins := quantisers.get(scan.output[0])):
            outer = dict(rows=rows.output[0], scale=rows.input[1], zero=rows.input[2])
            outer |= dict(bins_scale=bins.input[1], bins_zero=bins.input[2])
            scan.CopyFrom(_scan(scan.name, scan.input, bins.output[0], _IN_BYTES, **outer))
            graph.node.remove(bins)


def _scan(name: str, inputs: Sequence[str], output: str, step: str, **outer: str) -> 'NodeProto':
    """`outer` says what the graph around it calls the tensors that `step` reads there."""
    onnx = require('onnx', 'onnx')
    body = onnx.parser.parse_graph(step)
    for node in body.node:
        node.input[:] = [outer.get(one, one) for one in node.input]
    return onnx.helper.make_node('Scan', inputs, [output], name, body=body, num_scan_inputs=len(inputs))


def inner_nodes(node: 'NodeProto') -> list['NodeProto']:
    """Those of its body, if it has one."""
    return [inner for attribute in node.attribute for inner in attribute.g.node]
