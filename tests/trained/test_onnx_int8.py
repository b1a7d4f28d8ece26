import io
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from commands import augfpn
from helpers import ROOT, close, random_boxes
from mmdet.registry import MODELS
from torchvision.ops import roi_align

from mmdet_augfpn.trained import load_predictor
from mmdet_augfpn.trained.onnx import export, int8_finish, scans, windows

MODEL, PICTURE = ROOT / 'tests/format_1/exported.pth', ROOT / 'tests/format_1/picture.png'
STRIDES = (2, 16)
pytestmark = [pytest.mark.usefixtures('here'), pytest.mark.filterwarnings('ignore::torch.jit.TracerWarning')]


class Pooling(torch.nn.Module):
    def __init__(self, extractor):
        super().__init__()
        self.extractor = extractor

    def forward(self, fine, coarse, rois):
        return self.extractor([fine, coarse], rois)


def pooling_inputs(count, height, width):
    """RoIs of all sizes; among them one without area, one beyond the image, and one outside it."""
    odd = torch.tensor([[9.0, 9, 9, 9], [-30, -30, width + 30, height + 30], [-90, -90, -50, -50]])
    rois = F.pad(torch.cat([odd, random_boxes(count, height, width)])[:count], (1, 0))
    return *(torch.rand(1, 4, height // stride, width // stride) for stride in STRIDES), rois


def exported_pooling(kind, ratio, **settings):
    layer = dict(type='RoIAlign', output_size=(3, 5), sampling_ratio=ratio)
    extractor = MODELS.build(dict(type=kind, roi_layer=layer, out_channels=4, featmap_strides=STRIDES, **settings))
    for parameter in extractor.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    model, file, names = Pooling(extractor).eval(), io.BytesIO(), ['fine', 'coarse', 'rois']
    windows.pool_in_windows(model)
    axes = dict(fine={2: 'a', 3: 'b'}, coarse={2: 'c', 3: 'd'}, rois={0: 'e'})
    how = dict(dynamo=False) if torch.__version__ >= '2.5' else {}
    torch.onnx.export(
        model, pooling_inputs(1, 32, 32), file, input_names=names, dynamic_axes=axes, opset_version=17, **how
    )
    proto = onnx.load_from_string(file.getvalue())
    scans.fill_in_scans(proto)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return extractor, lambda *inputs: torch.tensor(session.run(None, dict(zip(names, map(np.array, inputs))))[0])


@pytest.mark.parametrize(
    'kind, ratio, settings', [('SoftRoIExtractor', 2, dict(fusion='max')), ('FastRoIExtractor', 0, {})]
)
def test_windows_pool_as_torchvision_does(kind, ratio, settings):
    extractor, ours = exported_pooling(kind, ratio, finest_scale=30, **settings)
    for count in 0, 8, 45:
        *maps, rois = pooling_inputs(count, 160, 112)
        fine, coarse = (roi_align(one, rois, (3, 5), 1 / stride, ratio, True) for one, stride in zip(maps, STRIDES))
        is_large = extractor.map_roi_levels(rois, 2).bool()[:, None, None, None]
        close(ours(*maps, rois), fine.maximum(coarse) if settings else torch.where(is_large, coarse, fine))


@pytest.mark.parametrize('fusion', ['asf', 'max'])
def test_two_views_in_windows_equal_the_extractors_own(fusion):
    extractor, ours = exported_pooling('TwoViewRoIExtractor', 2, finest_scale=30, fusion=fusion)
    for count in 1, 45:
        *maps, rois = pooling_inputs(count, 160, 112)
        close(ours(*maps, rois), extractor(maps, rois))


def test_upsampling_by_gathering_equals_torchs():
    proto = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        enlarge (uint8[1, 2, 5, 4] maps, int64[4] sizes) => (float[1, 2, H, W] enlarged)
        <float scale = {0.5}, uint8 zero = {3}> {
            floats = DequantizeLinear(maps, scale, zero)
            enlarged = Resize<mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">(
                floats, , , sizes
            )
        }""")
    int8_finish.finish(proto)
    assert 'Resize' not in {node.op_type for node in proto.graph.node}
    maps, session = torch.randint(256, (1, 2, 5, 4)).byte(), onnxruntime.InferenceSession(proto.SerializeToString())
    for size in (10, 8), (9, 7):
        (ours,) = session.run(None, dict(maps=maps.numpy(), sizes=np.array([1, 2, *size])))
        close(torch.tensor(ours), F.interpolate((maps.float() - 3) / 2, size), 0)


def test_it_is_calibrated_on_the_training_images_and_scored_on_the_others(shapes, monkeypatch, capsys):
    def quantise(source, target, images):
        seen.extend(images)
        real(source, target, images)

    seen, real = [], export.quantise
    monkeypatch.setattr(export, 'quantise', quantise)
    augfpn('export', MODEL, '-o', 'model.onnx', '--int8', '--data', shapes)
    assert sorted(seen) == sorted(shapes.glob('images/train_*')) and list(Path().iterdir()) == [Path('model.onnx')]
    assert re.search(r'^float32 +AP \d.*\nint8 +AP \d', capsys.readouterr().out, re.M)

    proto = onnx.load('model.onnx')
    onnx.checker.check_model(proto, full_check=True)
    nodes = proto.graph.node
    inner = [one for node in nodes for one in scans.inner_nodes(node)]
    assert {one.domain for one in (*nodes, *inner, *proto.opset_import)} == {''}
    assert 'QLinearMatMul' in {node.op_type for node in inner} and 'RoiAlign' not in {node.op_type for node in nodes}
    dequantised = {node.output[0] for node in nodes if node.op_type == 'DequantizeLinear'}
    in_int8 = {node.name: node.input[1] in dequantised for node in nodes if node.op_type in ('Conv', 'Gemm')}
    expected = {'backbone/conv1': False, 'fpn_convs': True, 'shared_fcs': True, 'fc_cls': False, 'fc_reg': False}
    for part, is_quantised in expected.items():
        assert {value for name, value in in_int8.items() if part in name} == {is_quantised}
    exact, found = (load_predictor(path)(PICTURE, 0) for path in (MODEL, 'model.onnx'))
    assert 0 < np.abs(found.scores - exact.scores).max() < 0.05
