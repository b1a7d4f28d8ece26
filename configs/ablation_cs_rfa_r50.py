# Ablation: all but Soft RoI Selection.
_base_ = 'faster_rcnn_fpn_r50.py'

model = dict(neck=dict(type='AugFPN'), roi_head=dict(type='ConsistentSupervisionRoIHead'))
