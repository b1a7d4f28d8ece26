# Version 0.1.0's recipe for a laptop CPU: small pictures, narrow heads, few RoIs, AdamW.
_base_ = '../faster_rcnn_fpn_mobilenetv2.py'

width = 64
model = dict(
    backbone=dict(frozen_stages=3),
    neck=dict(out_channels=width),
    rpn_head=dict(in_channels=width, feat_channels=width, anchor_generator=dict(scales=[4])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=width),
        bbox_head=dict(in_channels=width, fc_out_channels=256),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=500, max_per_img=300), rcnn=dict(sampler=dict(num=128))),
    test_cfg=dict(rpn=dict(nms_pre=500, max_per_img=200)),
)

resize = dict(type='Resize', scale=(320, 240), keep_ratio=True)
_base_.train_dataloader.dataset.pipeline[2] = resize
_base_.val_dataloader.dataset.pipeline[1] = resize
_base_.test_dataloader.dataset.pipeline[1] = resize
in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(**in_process, dataset=dict(filter_cfg=dict(filter_empty_gt=False)))
val_dataloader = test_dataloader = in_process

optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=1e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=50),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=True, convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=14, val_interval=2)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=2))
auto_scale_lr = dict(base_batch_size=2, base_lr=optim_wrapper['optimizer']['lr'])
