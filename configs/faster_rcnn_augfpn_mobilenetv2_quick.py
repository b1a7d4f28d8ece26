_base_ = 'faster_rcnn_fpn_mobilenetv2_quick.py'
earlier_recipe = 'faster_rcnn_augfpn_mobilenetv2_quick'

model = dict(
    neck=dict(type='AugFPN', start_as_fpn=True),
    roi_head=dict(
        type='ConsistentSupervisionRoIHead',
        aux_one_lateral=True,
        aux_loss_weight=0.1,
        aux_bbox_head=dict(fc_out_channels=96),
        bbox_roi_extractor=dict(type='TwoViewRoIExtractor'),
    ),
)
