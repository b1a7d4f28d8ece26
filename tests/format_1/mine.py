_base_ = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'
model = dict(
    backbone=dict(depth=18, base_channels=2, stem_channels=2, init_cfg=None, zero_init_residual=False),
    neck=dict(in_channels=[2, 4, 8, 16], out_channels=4),
    rpn_head=dict(in_channels=4, feat_channels=4, anchor_generator=dict(scales=[3])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=4, finest_scale=12), bbox_head=dict(in_channels=4, fc_out_channels=8)
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=50, max_per_img=20), rcnn=dict(sampler=dict(num=16))),
    test_cfg=dict(rpn=dict(nms_pre=50, max_per_img=10), rcnn=dict(score_thr=0.0, max_per_img=5)),
)
_base_.train_dataloader.dataset.pipeline[2].scale = (96, 96)
_base_.val_dataloader.dataset.pipeline[1].scale = _base_.test_dataloader.dataset.pipeline[1].scale = (96, 96)
train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0, persistent_workers=False)
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=True, convert_to_iter_based=True)]
optim_wrapper = dict(clip_grad=dict(max_norm=5))
train_cfg = dict(max_epochs=8, val_interval=8)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=1))
randomness = dict(seed=0)
