# What `--backbone timm/convnext_atto` makes of its base. It needs the extra `timm`.
_base_ = 'faster_rcnn_augfpn_mobilenetv2_quick.py'
earlier_recipe = None

model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmBackbone',
        model_name='convnext_atto.d2_in1k',
        strides=(4, 8, 16, 32),
        frozen_stages=2,
        norm_eval=True,
        init_cfg=dict(type='TimmWeights', checkpoint='timm/convnext_atto.d2_in1k'),
    ),
    neck=dict(in_channels=[40, 80, 160, 320]),
)
