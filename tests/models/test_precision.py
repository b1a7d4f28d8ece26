from copy import deepcopy

import pytest
import torch
from helpers import CASCADE, FASTER, RETINA, batch, build, close, random_boxes, tiny

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine.runner import build_runner
from mmdet_augfpn.models.precision import keep_boxes_in_float32


def is_finer_than_bfloat16(boxes):
    inner = boxes[boxes > 0]
    return boxes.dtype == torch.float32 and (inner != inner.bfloat16()).float().mean() > 0.5


@torch.no_grad()
@torch.autocast('cpu', torch.bfloat16)
def detected_boxes(model):
    for head in model.modules():
        if 'score_thr' in (getattr(head, 'test_cfg', None) or ()):
            head.test_cfg.score_thr = 0.0
    return model.eval().predict(*batch((1,), height=64, width=608))[0].pred_instances.bboxes


@pytest.mark.parametrize('name, parts', [(FASTER, ['cs']), (CASCADE, ['srs']), (RETINA, ['rfa'])])
def test_the_runner_keeps_the_boxes_of_stock_heads_in_float32(name, parts, tmp_path):
    runner = build_runner(load_config(swap_in_augfpn(tiny(name), parts), dict(work_dir=str(tmp_path))))
    runner.close_log()
    model = runner.model.cpu()
    assert is_finer_than_bfloat16(detected_boxes(model))
    if name != RETINA:
        images, samples = batch((1,))
        with torch.autocast('cpu', torch.bfloat16):
            assert is_finer_than_bfloat16(model.rpn_head.predict(model.extract_feat(images), samples)[0].bboxes)


@pytest.mark.parametrize('name, options', [(RETINA, {}), (FASTER, {'model.rpn_head.num_convs': 2})])
def test_our_modules_need_no_runner_for_that(name, options):
    assert is_finer_than_bfloat16(detected_boxes(build(load_config(swap_in_augfpn(tiny(name)), options))))


@pytest.mark.parametrize('parts', [['cs'], ['fast']])
def test_rois_are_not_rounded_to_the_dtype_of_the_features(parts):
    extractor = build(swap_in_augfpn(tiny(FASTER), parts)).roi_head.bbox_roi_extractor
    extractor.roi_layers[0].register_forward_hook(lambda *_: None)  # so that ours runs the stock code too
    maps = [torch.randn(1, 32, 96 // s, 1344 // s).bfloat16() for s in (4, 8, 16, 32)]
    rois = torch.cat([torch.zeros(9, 1), random_boxes(9) + torch.tensor([1200, 0, 1200, 0])], 1)
    close(extractor(maps, rois).float(), extractor([m.float() for m in maps], rois), 0.02)


def test_hooking_twice_or_a_copy_adds_nothing():
    model = build(tiny(FASTER))
    keep_boxes_in_float32(model)
    keep_boxes_in_float32(model := deepcopy(model))
    assert len(model.rpn_head._forward_hooks) == 1
