"""--epochs, --batch-size and --imgsz on MMDetection's own configs."""

from functools import cache

import pytest
from helpers import FASTER

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.input_size import with_image_size
from mmdet_augfpn.config.length import with_batch_size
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


def test_the_learning_rate_follows_the_batch():
    def rate(name, batch, **how):
        cfg = with_batch_size(stock(name), batch, **how)
        assert cfg.train_dataloader.batch_size == batch
        scaling = cfg.get('auto_scale_lr') or {}
        return cfg.optim_wrapper.optimizer.lr * (batch / scaling['base_batch_size'] if scaling.get('enable') else 1)

    assert rate(FASTER, 4) == rate('faster_rcnn_fpn_r50', 4) == 0.005
    assert rate(FASTER, 4, keep_lr=True) == 0.02
    assert rate('faster_rcnn_fpn_mobilenetv2_quick', 16) == 2 * rate('faster_rcnn_fpn_mobilenetv2_quick', 4)
    assert rate('yolo_crossgrid_mobilenetv2', 2) == stock('yolo_crossgrid_mobilenetv2').optim_wrapper.optimizer.lr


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
