_base_ = 'faster_rcnn_fpn_mobilenetv2_quick.py'
earlier_recipe = 'faster_rcnn_augfpn_mobilenetv2_quick'

model = dict(
    neck=dict(type='AugFPN', start_as_fpn=True),
    roi_head=dict(
        type='ConsistentSupervisionRoIHead', bbox_roi_extractor=dict(type='SoftRoIExtractor', start_as_fpn=True)
    ),
)
