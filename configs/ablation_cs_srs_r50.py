# Ablation: all but Residual Feature Augmentation.
_base_ = 'faster_rcnn_fpn_r50.py'

model = dict(
    neck=dict(type='AugFPN', pool_ratios=()),
    roi_head=dict(type='ConsistentSupervisionRoIHead', bbox_roi_extractor=dict(type='SoftRoIExtractor')),
)
