# Ablation: all but Consistent Supervision.
_base_ = 'faster_rcnn_fpn_r50.py'

model = dict(neck=dict(type='AugFPN'), roi_head=dict(bbox_roi_extractor=dict(type='SoftRoIExtractor')))
