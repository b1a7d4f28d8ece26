_base_ = 'faster_rcnn_fpn_mobilenetv2_quick.py'

model = dict(
    neck=dict(type='AugFPN'),
    roi_head=dict(type='ConsistentSupervisionRoIHead', bbox_roi_extractor=dict(type='SoftRoIExtractor')),
)
