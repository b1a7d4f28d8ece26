# left roi_head.bbox_roi_extractor.roi_layer: sampling_ratio=0 suits trained weights; the authors' 2 is faster
_base_ = '../mine.py'

model = dict(
    backbone=dict(type='FastResNet'),
    neck=dict(type='AugFPN'),
    rpn_head=dict(type='FastRPNHead'),
    roi_head=dict(
        type='ConsistentSupervisionRoIHead',
        bbox_roi_extractor=dict(type='SoftRoIExtractor', start_as_fpn=True),
        bbox_head=dict(type='FastShared2FCBBoxHead', num_classes=3),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(type='FastMaxIoUAssigner'), sampler=dict(type='FastRandomSampler')),
        rcnn=dict(assigner=dict(type='FastMaxIoUAssigner'), sampler=dict(type='FastRandomSampler')),
    ),
)
load_from = '/tmp/project/upgraded/augfpn.pth'
custom_imports = dict(imports=['mmdet_augfpn'])
