import onnx
import onnxruntime
import pytest
import torch
from helpers import FASTER, batch, build, close, random_boxes, tiny
from mmdet.models.dense_heads import RPNHead
from mmdet.models.roi_heads import SingleRoIExtractor
from mmengine.analysis import get_model_complexity_info

from mmdet_augfpn import swap_in_augfpn

TRACER = dict(dynamo=False) if torch.__version__ >= '2.5' else {}
pytestmark = pytest.mark.filterwarnings('ignore::torch.jit.TracerWarning', 'ignore:No names were found')


class ImageToRoIs(torch.nn.Module):
    """Backbone, neck, soft extractor and box head."""

    def __init__(self):
        super().__init__()
        self.detector = build(swap_in_augfpn(tiny(FASTER)))
        for name, tensor in self.detector.roi_head.bbox_roi_extractor.state_dict().items():
            tensor.fill_(1) if name == 'size_rule' else tensor.normal_(0, 0.02)
        self.eval()

    def forward(self, images, rois):
        pyramid, head = self.detector.extract_feat(images), self.detector.roi_head
        features = head.bbox_roi_extractor(pyramid[:4], rois)
        return features, *head.bbox_head(features), *pyramid


def inputs(images, height, width, rois, at_least=0):
    boxes = random_boxes(rois, height, width) * 1.1 + torch.tensor([0, 0, at_least, at_least])
    return torch.randn(images, 3, height, width), torch.cat([torch.randint(images, (rois, 1)), boxes], 1)


@pytest.mark.parametrize('opset, smallest_roi', [(17, 0), (11, 32)])  # below 16, ONNX widens an RoI to a whole cell
def test_onnx_has_standard_ops_and_dynamic_sizes(opset, smallest_roi, tmp_path):
    module, axes, path = ImageToRoIs(), dict(images=[0, 2, 3], rois=[0]), str(tmp_path / 'model.onnx')
    torch.onnx.export(
        module, inputs(1, 224, 320, 5), path, input_names=list(axes), dynamic_axes=axes, opset_version=opset, **TRACER
    )
    assert {node.domain for node in onnx.load(path).graph.node} == {''}
    session = onnxruntime.InferenceSession(path)
    for given in inputs(2, 350, 230, 9, smallest_roi), inputs(1, 30, 100, 1, smallest_roi):
        outputs = session.run(None, {name: tensor.numpy() for name, tensor in zip(axes, given)})
        close(list(map(torch.from_numpy, outputs)), list(module(*given)), 1e-3)


def test_torchscript_traces_it_and_can_save_it(tmp_path):
    module, given = ImageToRoIs(), inputs(2, 130, 70, 9)
    torch.jit.trace(module, inputs(1, 64, 96, 5), check_trace=False).save(str(tmp_path / 'model.pt'))
    close(torch.jit.load(tmp_path / 'model.pt')(*given), module(*given), 1e-3)


def test_an_export_reaches_the_stock_methods_that_mmdeploy_replaces(monkeypatch):
    model, (images, samples) = build(swap_in_augfpn(tiny(FASTER), ['fast'])).eval(), batch((1,))
    monkeypatch.setattr(RPNHead, 'predict_by_feat', lambda self, logits, *args, **kwargs: logits[-1] * 0 + 7)
    monkeypatch.setattr(SingleRoIExtractor, 'forward', lambda self, feats, *args: feats[-1] * 0 + 8)

    def exported(*x):
        return model.rpn_head.predict(x, samples), model.roi_head.bbox_roi_extractor(x[:4], torch.zeros(1, 5))

    x = model.requires_grad_(False).extract_feat(images)
    assert [output.mean() for output in torch.jit.trace(exported, x, check_trace=False)(*x)] == [7, 8]


def test_flop_counting_sees_the_gates():
    flops = []
    for parts in (['fast'], ['fast', 'srs', 'rfa', 'cs']):
        model, (images, samples) = build(swap_in_augfpn(tiny(FASTER), parts)).eval(), batch((1,))
        model.forward = lambda images, model=model, samples=samples: model._forward(images, samples)
        flops.append(get_model_complexity_info(model, inputs=images, show_table=False, show_arch=False)['flops'])
    gates = 20 * 49 * (4 * 32 * 32 + 9 * 32 * 4)
    assert gates <= flops[1] - flops[0] < 1.2 * gates
