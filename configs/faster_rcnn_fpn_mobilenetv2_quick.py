# The small-data recipe for a laptop CPU: narrow heads, small crops, a cross-grid RPN and Muon. See docs/recipes.md.
_base_ = 'faster_rcnn_fpn_mobilenetv2.py'
earlier_recipe = 'faster_rcnn_fpn_mobilenetv2_quick'  # in earlier/, for the runs that began under it

# With --data, these settings are chosen from the images and boxes. To choose one yourself, give it another value
# at its key in the model, the pipelines or train_cfg, which docs/recipes.md lists.
fitted = dict(
    input_size=(352, 352),
    crop_size=(256, 256),
    anchor_ratios=[0.5, 1.0, 2.0],
    anchor_scales=[3],
    size_rule=24,
    proposals=100,
    candidates=200,
    sampled_rois=64,
    class_loss_weight=1.0,
    epochs=14,
    val_interval=7,
)
fit_to_data = dict(
    settings=fitted,
    object_size=38,
    input_range=(320, 640),
    least_crop=256,
    least_proposals=100,
    epochs_for_100_images=28,
)
amp_where_faster = True
small_data_parts = True  # `swap` and `--augfpn` take the parts' lighter forms

width = 64
anchors = dict(_base_.model.rpn_head.anchor_generator, ratios=fitted['anchor_ratios'], scales=fitted['anchor_scales'])
# Shrinking and cropping leave some objects too small or thin for any anchor. Giving them one gained nothing.
cross_grid = dict(type='YOLOv5CrossGridAssigner', prior_generator=dict(anchors), ratio_thr=2, warn_unmatched=0.3)
proposing = dict(nms_pre=fitted['candidates'], max_per_img=fitted['proposals'])
model = dict(
    backbone=dict(frozen_stages=3),
    neck=dict(out_channels=width),
    rpn_head=dict(
        in_channels=width,
        feat_channels=width,
        anchor_generator=anchors,
        loss_cls=dict(loss_weight=4.0),
        loss_bbox=dict(loss_weight=12.0),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=width, finest_scale=fitted['size_rule']),
        bbox_head=dict(
            in_channels=width,
            fc_out_channels=256,
            reg_class_agnostic=True,
            loss_cls=dict(loss_weight=fitted['class_loss_weight']),
            loss_bbox=dict(loss_weight=2.0),
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(_delete_=True, **cross_grid)),
        rpn_proposal=dict(proposing, nms=dict(iou_threshold=0.8)),
        rcnn=dict(sampler=dict(num=fitted['sampled_rois'], pos_fraction=0.5)),
    ),
    test_cfg=dict(rpn=proposing, rcnn=dict(score_thr=0.001, second_look=True, vote_iou=0.65)),
)

resize = dict(type='Resize', scale=fitted['input_size'], keep_ratio=True)
_base_.val_dataloader.dataset.pipeline[1] = dict(resize)
_base_.test_dataloader.dataset.pipeline[1] = dict(resize)
train_pipeline = [
    *_base_.train_pipeline[:2],
    dict(resize, type='RandomResize', ratio_range=(0.55, 1.3)),
    dict(type='ObjectCrop', crop_size=fitted['crop_size']),
    *_base_.train_pipeline[3:],
]
in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(
    **in_process,
    batch_size=4,
    sampler=dict(type='RareClassSampler'),
    dataset=dict(pipeline=train_pipeline, filter_cfg=dict(filter_empty_gt=False)),
)
val_dataloader = test_dataloader = in_process

# The backbone's norms are frozen, so AdamW's steps, which all push one way, upset it above a rate of about 2e-4.
# Muon's do not, and may be longer.
custom_keys = dict(backbone=dict(lr_mult=0.1, muon_rms=1.5), fc_cls=dict(muon=False), fc_reg=dict(muon=False))
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='MuonAdamW', lr=1e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=custom_keys),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=50),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=True, convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=fitted['epochs'], val_interval=fitted['val_interval'])
default_hooks = dict(checkpoint=dict(max_keep_ckpts=2))
auto_scale_lr = None  # it scales in proportion, which suits SGD; --batch-size scales by the square root
del fitted  # or a config that extends this one would seem to be able to change it
