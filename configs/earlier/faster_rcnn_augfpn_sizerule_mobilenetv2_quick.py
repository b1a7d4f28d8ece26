# The gates start at FPN's choice by size.
_base_ = 'faster_rcnn_augfpn_mobilenetv2_quick.py'

model = dict(roi_head=dict(bbox_roi_extractor=dict(start_as_fpn=True)))
