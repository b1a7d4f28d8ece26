# Ablation: Residual Feature Augmentation alone.
_base_ = 'faster_rcnn_fpn_r50.py'

model = dict(neck=dict(type='AugFPN'))
