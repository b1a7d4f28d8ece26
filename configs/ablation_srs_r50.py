# Ablation: Soft RoI Selection alone.
_base_ = 'faster_rcnn_fpn_r50.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(type='SoftRoIExtractor')))
