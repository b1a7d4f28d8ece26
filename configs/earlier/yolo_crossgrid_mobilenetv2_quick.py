# Version 0.1.0's one-stage recipe for a laptop CPU.
_base_ = '../yolo_crossgrid_mobilenetv2.py'

model = dict(backbone=dict(frozen_stages=3, norm_eval=True))
find_unused_parameters = True  # MobileNetV2 freezes its stages only after MMEngine has wrapped it for several ranks

load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations', with_bbox=True)]
resize = dict(type='Resize', scale=(320, 240), keep_ratio=True)
train_pipeline = [*load, resize, dict(type='RandomFlip', prob=0.5), dict(type='PackDetInputs')]
test_pipeline = [load[0], resize, *_base_.test_pipeline[2:]]
in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(
    **in_process,
    batch_size=4,
    dataset=dict(
        _base_.train_dataloader.dataset.dataset,
        _delete_=True,
        pipeline=train_pipeline,
        filter_cfg=dict(filter_empty_gt=False),
    ),
)
val_dataloader = test_dataloader = dict(**in_process, batch_size=1, dataset=dict(pipeline=test_pipeline))

optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=2e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1)), bias_decay_mult=0, norm_decay_mult=0),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=25),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=True, convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=12, val_interval=1)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=2))
