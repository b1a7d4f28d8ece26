# The one-stage small-data recipe, for a laptop CPU. `augfpn anchors` tells whether the anchors suit your objects.
_base_ = 'yolo_crossgrid_mobilenetv2.py'
earlier_recipe = 'yolo_crossgrid_mobilenetv2_quick'  # in earlier/, for the runs that began under it

# With --data, these settings are chosen from the images and boxes. To choose one yourself, give it another value
# at its key in the model, the pipelines or train_cfg, which docs/recipes.md lists.
fitted = dict(input_size=(352, 352), crop_size=(256, 256), epochs=14, val_interval=7)
fit_to_data = dict(settings=fitted, object_size=38, input_range=(320, 640), least_crop=256, epochs_for_100_images=28)
amp_where_faster = True

model = dict(backbone=dict(frozen_stages=3, norm_eval=True))
find_unused_parameters = True  # MobileNetV2 freezes its stages only after MMEngine has wrapped it for several ranks

load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations', with_bbox=True)]
resize = dict(type='Resize', scale=fitted['input_size'], keep_ratio=True)
train_pipeline = [
    *load,
    dict(resize, type='RandomResize', ratio_range=(0.55, 1.3)),
    dict(type='ObjectCrop', crop_size=fitted['crop_size']),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = [load[0], resize, *_base_.test_pipeline[2:]]
in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(
    **in_process,
    batch_size=4,
    sampler=dict(type='RareClassSampler'),
    dataset=dict(
        _base_.train_dataloader.dataset.dataset,
        _delete_=True,
        pipeline=train_pipeline,
        filter_cfg=dict(filter_empty_gt=False),
    ),
)
val_dataloader = test_dataloader = dict(**in_process, batch_size=1, dataset=dict(pipeline=test_pipeline))

optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='MuonAdamW', lr=2e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.05, muon_rms=1.5), bbox_head=dict(muon=False))),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=25),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=True, convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=fitted['epochs'], val_interval=fitted['val_interval'])
default_hooks = dict(checkpoint=dict(max_keep_ckpts=2))
del fitted  # or a config that extends this one would seem to be able to change it
