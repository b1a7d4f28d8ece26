import json
import re
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from commands import augfpn, detected
from helpers import CASCADE, FASTER, MASK, RETINA, ROOT, build, close, python, small_data, tiny
from label_files import put, voc
from mmdet.apis import inference_detector
from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from PIL import Image

from mmdet_augfpn.config import load_config, swap_in_augfpn
from mmdet_augfpn.config.walking import pipeline_of
from mmdet_augfpn.engine import Checkpoint
from mmdet_augfpn.trained import build_detector, load_predictor
from mmdet_augfpn.trained.onnx import check, export, export_onnx, graph
from mmdet_augfpn.trained.onnx.runtime import metadata_of

MODEL, PICTURE = ROOT / 'tests/format_1/exported.pth', ROOT / 'tests/format_1/picture.png'
RELEASED = json.loads((ROOT / 'tests/format_1/detections.json').read_text())
CLASSES = ['"a"', 'б', 'c']
pytestmark = pytest.mark.usefixtures('here')


def untrained(cfg):
    """A checkpoint whose scores are far enough apart to have an order."""
    model = build(cfg)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Conv2d) and not name.endswith('_reg'):
            torch.nn.init.kaiming_normal_(layer.weight, a=1)
    meta = dict(dataset_meta=dict(classes=CLASSES), cfg=cfg.pretty_text)
    return Checkpoint('untrained.pth', dict(state_dict=model.state_dict(), meta=meta))


def run(path, rgb):
    session = onnxruntime.InferenceSession(str(path))
    return {output.name: value for output, value in zip(session.get_outputs(), session.run(None, dict(image=rgb)))}


def test_the_file_keeps_to_its_contract(onnx_file):
    proto = onnx.load(onnx_file)
    onnx.checker.check_model(proto, full_check=True)
    assert {node.domain for node in proto.graph.node} == {one.domain for one in proto.opset_import} == {''}
    session = onnxruntime.InferenceSession(str(onnx_file))
    assert [(one.name, one.type, one.shape) for one in session.get_inputs() + session.get_outputs()] == [
        ('image', 'tensor(uint8)', ['height', 'width', 3]),
        ('boxes', 'tensor(float)', ['objects', 4]),
        ('scores', 'tensor(float)', ['objects']),
        ('labels', 'tensor(int64)', ['objects']),
    ]
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata['classes']) == ['disc', 'square', 'triangle'] and metadata['min_score'] == '0.3'
    assert '/' not in ''.join(metadata.values()) and str(ROOT).encode() not in onnx_file.read_bytes()


def test_detect_finds_with_it_what_the_release_found(onnx_file):
    expected = RELEASED['exported.pth']
    for ours, theirs in zip(detected(onnx_file, PICTURE, out='out'), expected, strict=True):
        assert ours['label'] == theirs['label']
        assert [100 * ours['score'], *ours['box']] == pytest.approx([100 * theirs['score'], *theirs['box']], abs=0.3)
    assert load_predictor(onnx_file)(PICTURE, 0).names == [one['label'] for one in expected]


def test_its_ap_is_the_checkpoints(onnx_file, capsys):
    """The labels are most of what the model finds, so that its AP is neither 0 nor 100."""
    names, (height, width, _) = ['disc', 'square', 'triangle'], cv2.imread(str(PICTURE)).shape
    objects = [
        dict(image_id=1, category_id=names.index(one['label']), bbox=[x1, y1, x2 - x1, y2 - y1])
        for one in RELEASED['exported.pth'][1:]
        for x1, y1, x2, y2 in [one['box']]
    ]
    images = [dict(id=1, file_name='picture.png', width=width, height=height)]
    categories = [dict(id=id, name=name) for id, name in enumerate(names)]
    Path('data').mkdir(), shutil.copy(PICTURE, 'data')
    Path('data/val.json').write_text(json.dumps(dict(images=images, annotations=objects, categories=categories)))
    for file in MODEL, onnx_file:
        augfpn('test', file, '--data', 'data', '--val-ann', 'data/val.json', '--work-dir', file.suffix)
    theirs, ours = map(float, re.findall(r'^AP ([\d.]+)  AP50', capsys.readouterr().out, re.M))
    assert ours == pytest.approx(theirs, abs=0.3) and 20 < ours < 100 and list(Path('.onnx').glob('*/report.html'))


def test_it_runs_without_torch_on_any_picture(onnx_file):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(['torch', 'mmdet', 'mmcv', 'mmengine', 'mmdet_augfpn', 'onnx']))
import numpy, onnxruntime
session = onnxruntime.InferenceSession({str(onnx_file)!r})
for height, width in (1, 1), (2, 3), (900, 7), (7, 900), (3000, 2000):
    boxes, scores, labels = session.run(None, dict(image=numpy.full((height, width, 3), 99, numpy.uint8)))
    is_inside = (boxes >= 0).all() and (boxes <= 1.0001 * numpy.array([width, height] * 2)).all()
    print(len(boxes), is_inside, (numpy.diff(scores) <= 0).all())
"""
    assert python('-c', script).stdout.splitlines() == ['5 True True'] * 5


def stock_cascade():
    cfg = tiny('mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py')
    return load_config(cfg, {'model.roi_head.bbox_roi_extractor.finest_scale': 8})


def mask_rcnn_with_the_recipes_second_look_and_vote():
    settings = dict(rpn=dict(min_bbox_size=2), rcnn=dict(second_look=True, vote_iou=0.5))
    return load_config(swap_in_augfpn(tiny(MASK)), {'model.test_cfg': settings})


def mask_rcnn_with_two_views():
    options = {'model.roi_head.bbox_roi_extractor.finest_scale': 8, 'model.test_cfg.rpn.min_bbox_size': 2}
    return load_config(small_data(MASK), options)


def retinanet_with_augfpn():
    return load_config(swap_in_augfpn(tiny(RETINA)), {'model.test_cfg.score_thr': 0.0})


def yolo_on_a_timm_backbone():
    cfg = load_config('yolo_crossgrid_mobilenetv2_quick', {'model.bbox_head.num_classes': 3})
    cfg.model.backbone = dict(type='TimmBackbone', model_name='test_resnet', strides=(8, 16, 32))
    cfg.model.neck.in_channels = MODELS.build(cfg.model.backbone).out_channels[::-1]
    pipeline_of(cfg, 'test')[1].scale = (96, 96)
    return cfg


@pytest.mark.parametrize(
    'family',
    [
        stock_cascade,
        mask_rcnn_with_the_recipes_second_look_and_vote,
        mask_rcnn_with_two_views,
        retinanet_with_augfpn,
        yolo_on_a_timm_backbone,
    ],
)
def test_a_family_finds_what_mmdetection_finds(family):
    cfg = family()
    checkpoint = untrained(cfg)
    assert export_onnx(cfg, checkpoint, Path('model.onnx')) >= 20
    bgr = cv2.resize(cv2.imread(str(PICTURE)), (70, 96)).repeat(2, 0).repeat(2, 1)
    expected = inference_detector(build_detector(cfg, checkpoint), bgr).pred_instances
    found = run('model.onnx', bgr[..., ::-1].copy())
    close(torch.tensor(found['boxes'][:5]), expected.bboxes[:5], 1e-2)
    close(torch.tensor(found['scores'][:5]), expected.scores[:5])
    assert found['labels'][:5].tolist() == expected.labels[:5].tolist() and ('masks' in found) == ('masks' in expected)
    if 'masks' in expected:
        assert found['masks'].dtype == bool and found['masks'].any()
        assert (found['masks'][:5] != expected.masks[:5].numpy()).sum() <= 5
        too_thin_for_objects = run('model.onnx', np.zeros((2, 300, 3), np.uint8))
        assert [value.shape for value in too_thin_for_objects.values()] == [(0, 4), (0,), (0,), (0, 2, 300)]
    assert list(load_predictor('model.onnx').classes) == CLASSES


def test_a_model_that_finds_nothing_is_checked_without_its_threshold_too(onnx_file, monkeypatch):
    def write(model, checkpoint, path, for_int8):
        """Right with the threshold. Without it, the file of a model with another input size."""
        shutil.copy(onnx_file, path)
        return model if model.model.test_cfg.rcnn.score_thr else load_predictor(path)

    monkeypatch.setattr(export, 'write_unchecked', write)
    monkeypatch.setattr(check, 'check_runs', lambda file: None)
    options = 'model.test_cfg.rcnn.score_thr=0.99', 'test_dataloader.dataset.pipeline.1.scale=(40,40)'
    with pytest.raises(SystemExit, match='detections differ'):
        augfpn('export', MODEL, '-o', 'a.onnx', '--cfg-options', *options)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    'command', ['export MODEL -o new.onnx', 'export MODEL -o new.onnx --int8 --data x', 'detect FILE x']
)
def test_without_the_extra_it_names_the_command_that_installs_it(command, onnx_file, monkeypatch):
    monkeypatch.setitem(sys.modules, 'onnxruntime', None)
    with pytest.raises(SystemExit, match=r'pip install "mmdet-augfpn\[onnx\]"'):
        augfpn(*(dict(MODEL=MODEL, FILE=onnx_file).get(word, word) for word in command.split()))
    assert not list(Path().iterdir())


def test_a_file_that_differs_from_its_model_is_not_left(onnx_file, monkeypatch):
    monkeypatch.setattr(export, 'traced', lambda model: onnx.load(onnx_file))
    with pytest.raises(SystemExit, match=r'cannot be exported to ONNX: in a picture of .* detections differ'):
        augfpn('export', MODEL, '-o', 'a.onnx', '--cfg-options', 'test_dataloader.dataset.pipeline.1.scale=(40,40)')
    assert not list(Path().iterdir())


@pytest.mark.parametrize('field, change', [('bboxes', 0.2), ('scores', 0.02), ('labels', 1), ('masks', True)])
def test_the_check_sees_each_kind_of_difference(field, change):
    masks = torch.arange(100).view(10, 10).expand(2, -1, -1) < 90
    expected = InstanceData(bboxes=torch.ones(2, 4), scores=torch.ones(2) / 2, labels=torch.ones(2).long(), masks=masks)
    found = InstanceData(**{name: value.clone() for name, value in expected.items()})
    assert check.count_matches(expected, found, 100) == 2
    found[field][0] += change
    assert check.count_matches(expected, found, 100) == 1


def test_masks_are_pasted_as_by_mmdetection():
    masks, corners = torch.rand(11, 6, 8), torch.rand(11, 2) * 40 - 10
    boxes = torch.cat([corners, corners + torch.rand(11, 2) * 40], 1)
    expected = _do_paste_mask(masks[:, None], boxes, 37, 53, skip_empty=False)[0] >= 0.4
    assert torch.equal(graph.pasted_masks(masks, boxes, 37, 53, 0.4), expected) and expected.any()


@pytest.mark.parametrize(
    'name, options, words',
    [
        ('mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py', {}, 'it is a FCOS.*RetinaNet and'),
        (FASTER, {'model.test_cfg.rcnn.nms.type': 'soft_nms'}, 'roi_head.nms does not trace'),
        (CASCADE, {'model.test_cfg.rcnn.mask_thr_binary': -1}, 'mask_thr_binary'),
    ],
)
def test_refuses_what_it_cannot_export(name, options, words):
    cfg = load_config(tiny(name), options)
    with pytest.raises(ValueError, match=words):
        export_onnx(cfg, untrained(cfg), Path('model.onnx'))
    assert not list(Path().iterdir())


def test_an_operation_outside_the_standard_is_named_and_nothing_else_is_printed(capfd):
    model = build_detector(cfg := swap_in_augfpn(tiny(RETINA), ['fast']), untrained(cfg))
    model.neck.register_forward_hook(lambda neck, inputs, levels: [level.digamma() for level in levels])
    capfd.readouterr()
    with pytest.raises(ValueError, match='it uses digamma, which standard ONNX lacks'):
        graph.traced(model)
    assert len(''.join(capfd.readouterr()).splitlines()) < 5


@pytest.mark.parametrize(
    'command, words',
    [
        ('export mine.pth -o model.onnx', 'model.onnx exists already'),
        ('export mine.pth --int8', '-o NAME.onnx'),
        ('export mine.pth -o new.onnx --data my_data', 'only for --int8'),
        ('export mine.pth -o new.onnx --int8 --data nowhere', 'nowhere'),
        ('export model.onnx -o new.onnx', 'Only `test` and `detect`'),
        ('test model.onnx', '--data DIR'),
        ('test model.onnx photo.jpg', 'photo.jpg follows'),
        ('test model.onnx --data my_data --show-dir pictures', '--show-dir works with a checkpoint'),
        ('detect model.onnx photo.jpg --cfg-options a=1', '--cfg-options works with a checkpoint'),
        ('detect gone.onnx photo.jpg', 'no file gone.onnx'),
        ('detect cut.onnx photo.jpg', 'cannot open cut.onnx'),
        ('detect foreign.onnx photo.jpg', 'lacks the metadata'),
        ('detect newer.onnx photo.jpg', 'has format 2'),
    ],
)
def test_a_wrong_command_says_what_is_wrong(command, words, onnx_file):
    shutil.copy(MODEL, 'mine.pth'), shutil.copy(onnx_file, 'model.onnx')
    content = onnx_file.read_bytes()
    Path('cut.onnx').write_bytes(content[:1000])
    Path('foreign.onnx').write_bytes(content.replace(b'min_score', b'threshold'))
    Path('newer.onnx').write_bytes(content.replace(b'"format": 1', b'"format": 2'))
    with pytest.raises(SystemExit, match=words):
        augfpn(*command.split())
    assert Path('model.onnx').read_bytes() == content and not Path('new.onnx').exists()


def test_a_file_cannot_take_its_weights_from_another(onnx_file):
    onnx.save(onnx.load(onnx_file), 'split.onnx', save_as_external_data=True, location='notes.txt')
    assert run('split.onnx', np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(ValueError, match='cannot open split.onnx'):
        load_predictor('split.onnx')


@pytest.mark.parametrize('key, value', [('classes', '"abc"'), ('augfpn', '{"format": 1, "data": {"held_out": 3}}')])
def test_metadata_of_another_form_is_refused(key, value, onnx_file):
    proto = onnx.load(onnx_file)
    onnx.helper.set_model_props(proto, {one.key: one.value for one in proto.metadata_props} | {key: value})
    onnx.save(proto, 'edited.onnx')
    with pytest.raises(ValueError, match='lacks the metadata'):
        load_predictor('edited.onnx')


@pytest.mark.parametrize('val, kept', [('may', 'may'), (str(ROOT), '..')])
def test_the_metadata_names_paths_only_inside_the_data(val, kept, onnx_file):
    metadata = metadata_of(load_predictor(onnx_file), dict(root=str(ROOT), val_ann=val, classes=('disc',)))
    assert json.loads(metadata['augfpn'])['data'] == dict(classes=['disc'], val_ann=kept)


def test_it_is_scored_on_the_labels_that_it_was_trained_on(onnx_file, shapes, capsys):
    data, proto = shutil.copytree(shapes, 'both'), onnx.load(onnx_file)
    for split, image in dict(train='val_0', val='train_0').items():
        picture = next(shapes.glob(f'images/{image}*'))
        put(data, f'voc/{split}/a.xml', voc([('disc', 1, 1, 9, 9)], '', Image.open(picture).size))
        shutil.copy(picture, Path(data, 'voc', split, 'a').with_suffix(picture.suffix))
    source = dict(root='/gone', format='voc', train_ann='voc/train', val_ann='voc/val')
    onnx.helper.set_model_props(proto, metadata_of(load_predictor(onnx_file), source))
    onnx.save(proto, 'voc.onnx')
    augfpn('test', 'voc.onnx', '--data', data)
    assert 'val: 1 image in voc/val/' in capsys.readouterr().out
