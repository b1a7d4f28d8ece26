# The RPN's positives come from the cross-grid rule instead of from IoU thresholds.
_base_ = 'faster_rcnn_augfpn_r50.py'

# An RPN has three shapes on every octave, so a ratio of 2 already gives each object several anchors.
cross_grid = dict(type='YOLOv5CrossGridAssigner', prior_generator=_base_.model.rpn_head.anchor_generator, ratio_thr=2.0)
model = dict(train_cfg=dict(rpn=dict(assigner=dict(_delete_=True, **cross_grid))))
