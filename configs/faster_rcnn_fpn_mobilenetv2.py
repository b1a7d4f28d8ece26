_base_ = 'faster_rcnn_fpn_r50.py'

model = dict(
    backbone=dict(
        _delete_=True,
        type='FastMobileNetV2',
        out_indices=(1, 2, 4, 7),
        frozen_stages=1,
        norm_eval=True,
        init_cfg=dict(type='HubWeights', checkpoint='timm/mobilenetv2_100.ra_in1k'),
    ),
    neck=dict(in_channels=[24, 32, 96, 1280]),
)
find_unused_parameters = True  # MobileNetV2 freezes its stages only after MMEngine has wrapped it for several ranks
