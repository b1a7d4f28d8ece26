# The baseline: version 0.1.0's quick FPN recipe, on MMDetection's own modules.
_base_ = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])  # for the backbone's weights

width = 64
model = dict(
    backbone=dict(
        _delete_=True,
        type='MobileNetV2',
        out_indices=(1, 2, 4, 7),
        frozen_stages=3,
        norm_eval=True,
        init_cfg=dict(type='HubWeights', checkpoint='timm/mobilenetv2_100.ra_in1k'),
    ),
    neck=dict(in_channels=[24, 32, 96, 1280], out_channels=width),
    rpn_head=dict(in_channels=width, feat_channels=width, anchor_generator=dict(scales=[4])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=width, roi_layer=dict(sampling_ratio=2)),
        bbox_head=dict(in_channels=width, fc_out_channels=256),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=500, max_per_img=300), rcnn=dict(sampler=dict(num=128))),
    test_cfg=dict(rpn=dict(nms_pre=500, max_per_img=200)),
)

resize = dict(type='Resize', scale=(320, 240), keep_ratio=True)
_base_.train_dataloader.dataset.pipeline[2] = dict(resize)
_base_.val_dataloader.dataset.pipeline[1] = dict(resize)
_base_.test_dataloader.dataset.pipeline[1] = dict(resize)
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
auto_scale_lr = None
