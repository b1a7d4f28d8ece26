from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path

import pytest
from helpers import CASCADE, FASTER, MASK, RETINA, batch, build, tiny, tiny_file, total
from mmengine import Config

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.cli import main
from mmdet_augfpn.config import load_config, swap_with_report, write_override
from mmdet_augfpn.experiments.sweep import sweep

LIBRA = 'mmdet::libra_rcnn/libra-faster-rcnn_r50_fpn_1x_coco.py'


def without_scopes(node):
    if isinstance(node, dict):
        return {key: without_scopes(value) for key, value in node.items() if key != '_scope_'}
    return type(node)(map(without_scopes, node)) if isinstance(node, list | tuple) else node


@pytest.mark.parametrize(
    'name', [FASTER, MASK, CASCADE, RETINA, LIBRA, 'mmdet::pascal_voc/faster-rcnn_r50_fpn_1x_voc0712.py']
)
def test_the_file_written_loads_as_the_swapped_config(name, tmp_path):
    main(['swap', name, '-o', str(tmp_path / 'new.py')])
    assert without_scopes(Config.fromfile(tmp_path / 'new.py').to_dict()) == without_scopes(
        swap_in_augfpn(name).to_dict()
    )
    text = (tmp_path / 'new.py').read_text()
    assert f"_base_ = '{name}'" in text and 'dataloader' not in text
    assert len(text.splitlines()) < 40


def test_the_input_is_unchanged_and_a_second_swap_changes_nothing():
    cfg = load_config(LIBRA)
    before = deepcopy(cfg.to_dict())
    swapped = swap_in_augfpn(cfg)
    assert cfg.to_dict() == before != swapped.to_dict() == swap_in_augfpn(swapped).to_dict()


def test_the_bases_own_imports_are_kept(tmp_path):
    base = tiny_file(FASTER, tmp_path, custom_imports=dict(imports='json', allow_failed_imports=False))
    main(['swap', str(base), '-o', str(tmp_path / 'deep' / 'new.py')])
    assert Config.fromfile(tmp_path / 'deep' / 'new.py').custom_imports.imports == ['json', 'mmdet_augfpn']


def test_says_what_it_left_and_why():
    cfg, report = swap_with_report('mmdet::dcn/faster-rcnn_r50-dconv-c3-c5_fpn_1x_coco.py')
    assert cfg.model.backbone.type == 'ResNet' and report.applied == {'rfa', 'srs', 'cs', 'fast'}
    assert any(line.startswith('left backbone') and 'dcn' in line for line in report.lines)


def test_a_swap_leaves_the_old_run_behind():
    swapped = swap_in_augfpn(load_config(FASTER, dict(work_dir='fpn_run', resume=True)))
    assert not swapped.work_dir and not swapped.resume


def test_a_context_branch_that_was_off_is_switched_on():
    cfg, report = swap_with_report('ablation_cs_r50')
    assert cfg.model.neck.pool_ratios == (0.1, 0.2, 0.3) and 'rfa' in report.applied
    assert swap_in_augfpn('ablation_cs_r50', ['srs']).model.neck.pool_ratios == ()


def test_a_neck_with_fewer_levels_than_the_extractor_has_strides():
    options = {'model.neck': dict(start_level=1, num_outs=3), 'model.rpn_head.anchor_generator.strides': [8, 16, 32]}
    assert total(build(swap_in_augfpn(load_config(tiny(FASTER), options))).loss(*batch())).isfinite()


def test_refusals(tmp_path):
    with pytest.raises(ValueError, match='YOLOV3Neck'):
        swap_in_augfpn('yolo_crossgrid_mobilenetv2')
    with pytest.raises(ValueError, match='neck'):
        swap_in_augfpn(FASTER, ['neck'])
    base = tiny_file(FASTER, tmp_path)
    before = base.read_text()
    with pytest.raises(SystemExit, match='exists'):
        main(['swap', str(base), '-o', str(base)])
    assert base.read_text() == before


def test_users_text_stays_text(tmp_path):
    text = 'a\'b"\n{{ fileDirname }} {{{$HOME:x}}} {{_base_.model}}'
    write_override(tmp_path / 'new.py', FASTER, load_config(FASTER, dict(work_dir=text, names=(text,))), [text])
    cfg = Config.fromfile(tmp_path / 'new.py')
    assert (cfg.work_dir, cfg.names) == (text, (text,))


@pytest.mark.parametrize(
    'pattern',
    [
        'atss/atss_r50_fpn_1x*',
        'htc/htc-without*',
        'ms_rcnn/*r50_fpn_1x*',
        'libra_rcnn/*retinanet*',
        'double_heads/*.py',
        'sabl/sabl-faster-rcnn_r50*',
    ],
)
def test_a_sample_of_the_sweep(pattern, tmp_path):
    [record] = sweep(pattern, tmp_path)
    assert 'ran' in record and record['outcome'] == ('neck at least' if 'double' in pattern else 'all parts')


@pytest.mark.parametrize(
    'name, options, reason',
    [
        ('mmdet::groie/faste-rcnn_r50_fpn_groie_1x_coco.py', {}, 'its own way to combine levels'),
        (FASTER, {'model.roi_head.bbox_roi_extractor.roi_layer.pool_mode': 'max'}, 'Selection needs average'),
        (FASTER, {'model.roi_head.bbox_roi_extractor.roi_layer.type': 'RoIPool'}, 'Supervision needs average'),
        (FASTER, {'model.roi_head.bbox_roi_extractor.featmap_strides': [4]}, 'it reads one level'),
        ('mmdet::soft_teacher/soft-teacher_faster-rcnn_r50-caffe_fpn_180k_semi-0.1-coco.py', {}, 'losses itself'),
        ('mmdet::solo/solo_r50_fpn_1x_coco.py', {}, 'SOLO has its own loss'),
    ],
)
def test_a_part_that_does_not_fit_is_left(name, options, reason):
    report = swap_with_report(load_config(name, options))[1]
    assert any(reason in line for line in report.left) and not report.applied >= {'srs', 'cs'}


@pytest.mark.parametrize('breaks', ['_build', 'step'])
@pytest.mark.parametrize('stock_too', [False, True])
def test_the_sweep_blames_the_swap_only_if_the_stock_config_works(breaks, stock_too, here, monkeypatch, capsys):
    def attempt(name, cfg):
        if name == breaks and (stock_too or cfg.model.neck.type == 'AugFPN'):
            raise RuntimeError('planted')

    for name in '_build', 'step':
        monkeypatch.setattr(f'mmdet_augfpn.experiments.sweep.{name}', partial(attempt, name))
    with nullcontext() if stock_too else pytest.raises(SystemExit, match='The swap breaks atss/atss_r18'):
        main(['sweep', 'atss/atss_r18*'])
    built = '| atss | 1 |  |  |  |' if breaks == 'step' else '| atss |  |  | 1 |  |'
    assert (built if stock_too else '| atss |  |  |  | 1 |') in capsys.readouterr().out


def test_a_step_of_a_list_may_gain_a_setting_and_lose_one(here):
    Path('base.py').write_text('steps = [dict(a=dict(x=1, y=2)), dict(b=1)]')
    steps = [dict(a=dict(x=1)), dict(b=1, c=3)]
    write_override(Path('new.py'), 'base.py', Config(dict(steps=steps)), [])
    assert Config.fromfile('new.py').steps == steps
