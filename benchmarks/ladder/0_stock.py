# The baseline: version 0.1.0's quick FPN recipe, on MMDetection's own modules.
_base_ = '1_faster_modules.py'

targets = dict(assigner=dict(type='MaxIoUAssigner'), sampler=dict(type='RandomSampler'))
model = dict(
    type='FasterRCNN',
    data_preprocessor=dict(type='DetDataPreprocessor'),
    backbone=dict(type='MobileNetV2'),
    neck=dict(type='FPN'),
    rpn_head=dict(type='RPNHead'),
    roi_head=dict(
        type='StandardRoIHead',
        bbox_roi_extractor=dict(type='SingleRoIExtractor'),
        bbox_head=dict(type='Shared2FCBBoxHead'),
    ),
    train_cfg=dict(rpn=targets, rcnn=targets),
)
