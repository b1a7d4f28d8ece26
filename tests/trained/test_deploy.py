import onnx
import onnxruntime
import torch
from helpers import FASTER, batch, build, close, random_boxes, tiny
from mmengine.analysis import get_model_complexity_info

from mmdet_augfpn import swap_in_augfpn

TRACER = dict(dynamo=False) if torch.__version__ >= '2.5' else {}


class NeckAndExtractor(torch.nn.Module):
    def __init__(self, detector):
        super().__init__()
        self.neck, self.extractor = detector.neck, detector.roi_head.bbox_roi_extractor

    def forward(self, rois, *maps):
        pyramid = self.neck(maps)
        return self.extractor(pyramid[:4], rois), *pyramid


def inputs(images, height, width, rois):
    maps = [torch.randn(images, 8 << i, -(-height // (4 << i)), -(-width // (4 << i))) for i in range(4)]
    return torch.cat([torch.randint(images, (rois, 1)), random_boxes(rois, height, width) * 1.1], 1), *maps


def test_onnx_has_standard_ops_and_dynamic_sizes(tmp_path):
    module, names = NeckAndExtractor(build(swap_in_augfpn(tiny(FASTER)))).eval(), ['rois', 'c2', 'c3', 'c4', 'c5']
    module.extractor.size_rule.fill_(1)
    axes = {name: [0] if name == 'rois' else [0, 2, 3] for name in names}
    path = str(tmp_path / 'model.onnx')
    torch.onnx.export(
        module, inputs(1, 224, 320, 5), path, input_names=names, dynamic_axes=axes, opset_version=17, **TRACER
    )
    assert {node.domain for node in onnx.load(path).graph.node} == {''}
    session = onnxruntime.InferenceSession(path)
    for given in inputs(2, 750, 430, 9), inputs(1, 30, 100, 1):
        outputs = session.run(None, {name: tensor.numpy() for name, tensor in zip(names, given)})
        close(list(map(torch.from_numpy, outputs)), list(module(*given)))


def test_flop_counting_sees_the_gates():
    flops = []
    for parts in (['fast'], ['fast', 'srs', 'rfa', 'cs']):
        model, (images, samples) = build(swap_in_augfpn(tiny(FASTER), parts)).eval(), batch((1,))
        model.forward = lambda images, model=model, samples=samples: model._forward(images, samples)
        flops.append(get_model_complexity_info(model, inputs=images, show_table=False, show_arch=False)['flops'])
    gates = 20 * 49 * (4 * 32 * 32 + 9 * 32 * 4)
    assert gates <= flops[1] - flops[0] < 1.2 * gates
