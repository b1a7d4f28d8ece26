# Ablation: Consistent Supervision alone.
_base_ = 'faster_rcnn_fpn_r50.py'

model = dict(neck=dict(type='AugFPN', pool_ratios=()), roi_head=dict(type='ConsistentSupervisionRoIHead'))
