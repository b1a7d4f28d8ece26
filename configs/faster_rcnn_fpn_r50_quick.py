# The small-data recipe for a GPU: that of the laptop, with ResNet-50, wider heads and larger pictures.
_base_ = 'faster_rcnn_fpn_mobilenetv2_quick.py'
earlier_recipe = None

fit_to_data = dict(
    settings=dict(crop_size=(512, 512)),
    object_size=64,
    input_range=(512, 1024),
    least_crop=512,
    least_proposals=300,
    epochs_for_100_images=100,
)

width = 256
model = dict(
    backbone=dict(
        _delete_=True,
        type='FastResNet',
        depth=50,
        frozen_stages=1,
        norm_eval=True,
        init_cfg=dict(type='HubWeights', checkpoint='timm/resnet50.tv_in1k'),
    ),
    neck=dict(in_channels=[256, 512, 1024, 2048], out_channels=width),
    rpn_head=dict(in_channels=width, feat_channels=width),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=width), bbox_head=dict(in_channels=width, fc_out_channels=1024)),
)
find_unused_parameters = False

_base_.train_dataloader.dataset.pipeline[3].crop_size = (512, 512)
workers = dict(num_workers=4, persistent_workers=True)
train_dataloader = dict(**workers, batch_size=8)
val_dataloader = test_dataloader = workers
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.03))))  # its weights are smaller
