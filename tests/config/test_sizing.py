"""--epochs, --batch-size and --imgsz on MMDetection's own configs."""

from functools import cache

import pytest
from helpers import FASTER
from mmengine import Config
from toy import toy

from mmdet_augfpn import use_dataset, zoo_config
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.input_size import with_image_size
from mmdet_augfpn.config.length import with_batch_size, with_length
from mmdet_augfpn.config.walking import pipeline_of, sections
from mmdet_augfpn.engine.length import with_epochs

YOLOX, RTMDET = 'mmdet::yolox/yolox_s_8xb8-300e_coco.py', 'mmdet::rtmdet/rtmdet_s_8xb32-300e_coco.py'
BY_STEPS = 'mmdet::faster_rcnn/faster-rcnn_r50-caffe_fpn_90k_coco.py'
stock = cache(load_config)


def values(node, key):
    return [section[key] for _, section in sections(node) if key in section]


@pytest.mark.parametrize('epochs, milestones', [(24, [16, 22]), (3, [2, 3])])
def test_the_steps_of_a_schedule_follow_the_epochs(epochs, milestones):
    cfg = with_epochs(stock(FASTER), epochs)
    warmup, decay = cfg.param_scheduler
    assert (cfg.train_cfg.max_epochs, cfg.train_cfg.val_interval, warmup.end) == (epochs, 1, 500)
    assert (decay.end, decay.milestones) == (epochs, milestones) and 'warmup' in cfg.default_hooks


def test_stages_and_switches_follow_the_epochs():
    cfg = with_epochs(stock(YOLOX), 40)
    assert [(stage.get('begin'), stage.end) for stage in cfg.param_scheduler] == [(0, 1), (1, 38), (38, 40)]
    assert values(cfg.custom_hooks, 'num_last_epochs') == [2]
    assert (cfg.train_cfg.val_interval, cfg.default_hooks.checkpoint.interval) == (1, 1)
    assert len(with_epochs(stock(YOLOX), 2).param_scheduler) == 2  # the last stage is left out

    cfg = with_epochs(stock(RTMDET), 15)
    cosine = cfg.param_scheduler[1]
    assert (cosine.begin, cosine.end, cosine.T_max) == (8, 15, 7)
    assert values(cfg.custom_hooks, 'switch_epoch') == [14] and cfg.train_cfg.dynamic_intervals == [(14, 1)]


def test_a_config_that_counts_steps(shapes):
    cfg = with_epochs(use_dataset(stock(BY_STEPS), shapes), 9)  # 4 images, 2 a step
    assert (cfg.train_cfg.max_iters, cfg.param_scheduler[1].milestones) == (18, [12, 16])
    assert with_batch_size(stock(BY_STEPS), 8).train_cfg.max_iters == 22_500


def test_an_epoch_is_one_pass_also_where_the_config_repeats_its_data():
    assert values(with_epochs(stock('yolo_crossgrid_mobilenetv2'), 2).train_dataloader, 'times') == [1]


def test_the_learning_rate_follows_the_batch():
    def rate(name, batch, **how):
        cfg = with_batch_size(stock(name), batch, **how)
        assert cfg.train_dataloader.batch_size == batch
        scaling = cfg.get('auto_scale_lr') or {}
        return cfg.optim_wrapper.optimizer.lr * (batch / scaling['base_batch_size'] if scaling.get('enable') else 1)

    assert rate(FASTER, 4) == rate('faster_rcnn_fpn_r50', 4) == 0.005
    assert rate(FASTER, 4, held=['optim_wrapper.optimizer.lr']) == 0.02
    assert rate('faster_rcnn_fpn_mobilenetv2_quick', 16) == 2 * rate('faster_rcnn_fpn_mobilenetv2_quick', 4)
    assert rate('yolo_crossgrid_mobilenetv2', 2) == stock('yolo_crossgrid_mobilenetv2').optim_wrapper.optimizer.lr


@pytest.mark.parametrize('base', [FASTER, zoo_config('faster_rcnn_fpn_r50')])
def test_a_users_own_rate_follows_the_batch_in_proportion(base, tmp_path):
    (tmp_path / 'mine.py').write_text(f'_base_ = {base!r}\noptim_wrapper = dict(optimizer=dict(lr=0.01))')
    cfg = with_batch_size(load_config(tmp_path / 'mine.py'), 4)
    assert cfg.optim_wrapper.optimizer.lr == 0.02 and not cfg.auto_scale_lr.enable


def test_the_longer_side_is_the_image_size_in_all_pipelines():
    cfg = with_image_size(stock('mmdet::faster_rcnn/faster-rcnn_r50_fpn_ms-3x_coco.py'), 400)
    assert values(pipeline_of(cfg, 'train'), 'scale') == [[(400, 320), (400, 400)]]
    assert values(pipeline_of(cfg, 'val'), 'scale') == values(pipeline_of(cfg, 'test'), 'scale') == [(400, 400)]


def test_canvases_and_later_pipelines_follow_the_image_size():
    cfg = with_image_size(stock(RTMDET), 300)
    steps = cfg.train_dataloader.dataset.pipeline
    assert values(steps, 'img_scale') == [(300, 300)] * 2 and values(steps, 'scale') == [(600, 600)]
    assert values(steps, 'crop_size') == values(cfg.custom_hooks, 'crop_size') == [(300, 300)]
    assert values(steps, 'size') == values(pipeline_of(cfg, 'test'), 'size') == [(320, 320)]
    assert values(with_image_size(stock(YOLOX), 320).train_dataloader, 'border') == [(-160, -160)]


@pytest.mark.parametrize('change, value', [(with_epochs, 0), (with_batch_size, 0), (with_image_size, 31)])
def test_a_size_out_of_range_is_refused(change, value):
    with pytest.raises(ValueError, match='must be at least'):
        change(stock(FASTER), value)


def bare(**settings):
    usual = dict(model={}, train_cfg=dict(by_epoch=True, max_epochs=10), train_dataloader={}, optim_wrapper={})
    return Config(usual | settings)


def test_a_longer_run_validates_and_saves_as_often_and_a_shorter_one_more_often():
    loop = dict(type='IterBasedTrainLoop', max_iters=100, val_interval=20, val_begin=0)
    cfg = bare(train_cfg=loop, default_hooks=dict(checkpoint=dict(interval=40), warmup=None))
    for length, validating, saving in (300, 20, 40), (50, 10, 20), (1, 1, 1):
        sized = with_length(cfg, length)
        assert sized.train_cfg == dict(loop, max_iters=length, val_interval=validating)
        assert sized.default_hooks == dict(checkpoint=dict(interval=saving), warmup=None)
    never = with_length(bare(default_hooks=dict(checkpoint=dict(interval=-1))), 5)
    assert never.default_hooks.checkpoint.interval == -1


@pytest.mark.parametrize(
    'stage, doubled',
    [
        (dict(type='LinearLR', by_epoch=False, end=4), {}),
        (dict(type='LinearLR', end=4), dict(end=8)),  # a warm-up in epochs
        (dict(type='LinearLR', by_epoch=False, begin=2, end=4), dict(begin=4, end=8)),
        (dict(type='LinearLR', by_epoch=False, start_factor=1, end=4), dict(end=8)),
        (dict(type='LinearLR', by_epoch=False, start_factor=0.5, end_factor=0.1, end=4), dict(end=8)),
        (dict(type='StepLR', step_size=3), dict(step_size=6)),
        (dict(type='CosineAnnealingLR', T_max=3, end=5), dict(T_max=6, end=10)),
        (dict(type='CosineAnnealingLR', T_max=5, end=5), dict(T_max=10, end=10)),
    ],
)
def test_each_optimisers_stages_are_scaled_but_not_a_warm_up_in_steps(stage, doubled):
    assert with_length(bare(param_scheduler=dict(mine=stage)), 20).param_scheduler == dict(mine=[stage | doubled])


@pytest.mark.parametrize('loop, message', [(None, 'does not train'), (dict(type='Mine'), 'Only Mine knows')])
def test_a_length_that_means_nothing_is_refused(loop, message):
    with pytest.raises(ValueError, match=message):
        with_epochs(bare(train_cfg=loop), 1)


def test_a_last_batch_that_is_not_full_is_a_step(monkeypatch):
    cfg = toy(train_cfg=dict(_delete_=True, by_epoch=False, max_iters=9), **{'train_dataloader.dataset.size': 7})
    monkeypatch.setattr('mmdet_augfpn.engine.length.get_world_size', lambda: 3)
    assert with_epochs(cfg, 5).train_cfg.max_iters == 5 * 3


def test_each_optimiser_and_the_sampler_follow_the_batch():
    optimisers = dict(
        a=dict(type='SGD', lr=1), b=dict(type='AdamW', lr=1), c=dict(type='SGD'), d=dict(type='SGD', lr=2)
    )
    wrappers = {name: dict(optimizer=one) for name, one in optimisers.items()}
    cfg = bare(optim_wrapper=wrappers, train_dataloader=dict(sampler=dict(batch_size=1)))
    larger = with_batch_size(cfg, 4)
    assert values(larger.optim_wrapper, 'lr') == [4, 2, 8] and values(larger.train_dataloader, 'batch_size') == [4, 4]
    assert values(with_batch_size(larger, 1).optim_wrapper, 'lr') == values(cfg.optim_wrapper, 'lr') == [1, 1, 2]


def resized(step, size, **test_step):
    def loader(step):
        return dict(dataset=dict(pipeline=[step]))

    test_step = dict(type='Resize', scale=(200, 100)) | test_step
    cfg = bare(train_dataloader=loader(step), test_dataloader=loader(test_step))
    return pipeline_of(with_image_size(cfg, size), 'train')[0]


@pytest.mark.parametrize(
    'step, changed',
    [
        (dict(type='Resize', scale=150), dict(scale=300)),
        (dict(type='RandomChoiceResize', scales=[(50, 200), (200, 60)]), dict(scales=[(200, 400), (400, 240)])),
        (dict(type='ObjectCrop', crop_size=(10, 21)), {}),
        (dict(type='Blur', scale=(3, 5)), {}),
        (dict(type='RandomCrop', crop_size=(0.5, 0.5), crop_type='relative_range'), {}),
        (dict(type='RandomCrop', crop_size=[10, 21], crop_type='absolute'), dict(crop_size=[40, 84])),
        (dict(type='RandomCenterCropPad', crop_size=(10, 24)), dict(crop_size=(64, 96))),
    ],
)
def test_each_kind_of_size(step, changed):
    assert resized(step, 400, keep_ratio=True) == step | changed


def test_a_config_that_stretches_its_images_keeps_their_shape_and_one_without_a_size_is_refused():
    assert resized(dict(type='Resize', scale=(200, 100)), 32).scale == (32, 16)
    with pytest.raises(ValueError, match='resizes to a given scale'):
        resized(dict(type='Pad'), 64, scale=None)
