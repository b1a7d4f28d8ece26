_base_ = 'yolo_crossgrid_mobilenetv2.py'

anchors = _base_.model.bbox_head.anchor_generator
model = dict(
    neck=dict(
        _delete_=True,
        type='AugFPN',
        in_channels=[32, 96, 1280],
        out_channels=96,
        num_outs=3,
        norm_cfg=dict(type='BN'),
        act_cfg=dict(type='LeakyReLU', negative_slope=0.1),
    ),
    # AugFPN gives the finest level first.
    bbox_head=dict(anchor_generator=dict(base_sizes=anchors.base_sizes[::-1], strides=anchors.strides[::-1])),
)
del anchors
# The context is pooled over a batch's padding too, so an image is scored alone.
val_dataloader = test_dataloader = dict(batch_size=1)
