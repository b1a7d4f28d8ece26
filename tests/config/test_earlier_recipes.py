"""A user's config extends a quick recipe, which then changes under it."""

from pathlib import Path

import pytest
from commands import augfpn, checkpoints, detected, train

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.earlier_recipes import on_the_recipe_of
from mmdet_augfpn.config.finding import ZOO
from mmdet_augfpn.config.walking import differing_keys
from mmdet_augfpn.engine import read_checkpoint

EARLIER = ZOO / 'earlier'
FPN = 'faster_rcnn_fpn_mobilenetv2_quick.py'
OWN = """
model = dict(
    backbone=dict(init_cfg=None, widen_factor=0.25),
    neck=dict(in_channels=[8, 8, 24, 1280]),
    roi_head=dict(bbox_head=dict(fc_out_channels=8)),
    test_cfg=dict(rcnn=dict(score_thr=0.0, max_per_img=5)),
)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
_base_.test_dataloader.dataset.pipeline[1].scale = (64, 64)
"""


def extend(base, own=OWN):
    Path('mine.py').write_text(f'_base_ = {str(base)!r}\n{own}')
    return 'mine.py'


@pytest.mark.parametrize('name', sorted(path.name for path in EARLIER.glob('*.py')))
def test_each_recipe_finds_its_earlier_form(name):
    today, earlier = load_config(ZOO / name), load_config(EARLIER / name).to_dict()
    assert not differing_keys(on_the_recipe_of(today, earlier).to_dict(), earlier)
    assert on_the_recipe_of(today, today.to_dict()) is on_the_recipe_of(today, dict(model={})) is today


def test_a_setting_stays_the_users_also_where_todays_recipe_has_it_too():
    name, own = FPN.replace('fpn', 'augfpn'), dict(aux_loss_weight=0.1, aux_bbox_head=dict(reg_class_agnostic=True))
    today, earlier = (load_config(folder / name, {'model.roi_head': own}) for folder in (ZOO, EARLIER))
    assert not differing_keys(on_the_recipe_of(today, earlier.to_dict()).to_dict(), earlier.to_dict())


OWN_ASSIGNER = """
rule = dict(type='YOLOv5CrossGridAssigner', prior_generator=_base_.model.rpn_head.anchor_generator)
model = dict(train_cfg=dict(rpn=dict(assigner=dict(_delete_=True, **rule))))
"""
OWN_PIPELINE = """
steps = [dict(type='LoadImageFromFile'), dict(type='Resize', scale=(352, 352), keep_ratio=True)]
test_dataloader = dict(dataset=dict(pipeline=[*steps, dict(type='LoadAnnotations'), dict(type='PackDetInputs')]))
"""


@pytest.mark.parametrize('own', [OWN_ASSIGNER, OWN_PIPELINE], ids=['assigner', 'pipeline'])
def test_so_does_a_whole_module_or_pipeline(own, here):
    today, earlier = (load_config(extend(folder / FPN, own)) for folder in (ZOO, EARLIER))
    merged = on_the_recipe_of(today, earlier.to_dict())
    assert (merged.model, merged.test_dataloader) == (earlier.model, earlier.test_dataloader)


def test_its_checkpoint_detects_resumes_and_is_upgraded_as_before(here, shapes):
    picture, checkpoint = shapes / 'images/val_001.jpg', 'work_dirs/mine/epoch_1.pth'
    train(extend(EARLIER / FPN), shapes, '--imgsz', 64)
    before = detected('mine.py', checkpoint, picture, out='before')
    extend(ZOO / FPN)
    assert detected('mine.py', checkpoint, picture, out='after') == before

    augfpn('upgrade', 'mine.py', checkpoint, '--out', 'up')
    train('up/augfpn.py', shapes, '--imgsz', 64, '--work-dir', 'on')
    model = read_checkpoint('on/best.pth').config['model']
    assert model['rpn_head']['anchor_generator']['scales'] == [4] and model['neck']['type'] == 'AugFPN'

    train('mine.py', shapes, '--imgsz', 64, '--resume', epochs=2)
    assert checkpoints('work_dirs/mine') == ['epoch_1.pth', 'epoch_2.pth']
    optimiser = read_checkpoint('work_dirs/mine/epoch_2.pth').config['optim_wrapper']['optimizer']
    assert (optimiser['type'], optimiser['lr']) == ('AdamW', 1e-4)

    train('mine.py', shapes, '--imgsz', 64)  # a new run has today's recipe
    assert read_checkpoint('work_dirs/mine_2/best.pth').config['optim_wrapper']['optimizer']['type'] == 'MuonAdamW'
