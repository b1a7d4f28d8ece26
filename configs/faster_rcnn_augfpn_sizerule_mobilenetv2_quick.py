# The gates start at FPN's choice by size. On short schedules this beats the paper's form; see docs/results.md.
_base_ = 'faster_rcnn_augfpn_mobilenetv2_quick.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(start_as_fpn=True)))
