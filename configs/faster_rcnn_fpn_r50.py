# MMDetection's Faster R-CNN, COCO 1x, on the faster modules. The baseline of faster_rcnn_augfpn_r50.py.
_base_ = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])

fast_targets = dict(assigner=dict(type='FastMaxIoUAssigner'), sampler=dict(type='FastRandomSampler'))
model = dict(
    type='FastFasterRCNN',
    data_preprocessor=dict(type='FastDetDataPreprocessor'),
    backbone=dict(type='FastResNet', init_cfg=dict(type='HubWeights', checkpoint='timm/resnet50.tv_in1k')),
    neck=dict(type='FastFPN'),
    rpn_head=dict(type='FastRPNHead'),
    roi_head=dict(
        type='FastStandardRoIHead',
        bbox_roi_extractor=dict(type='FastRoIExtractor', roi_layer=dict(sampling_ratio=2)),
        bbox_head=dict(type='FastShared2FCBBoxHead'),
    ),
    train_cfg=dict(rpn=fast_targets, rcnn=fast_targets),
)
auto_scale_lr = dict(enable=True, base_lr=_base_.optim_wrapper.optimizer.lr)
default_hooks = dict(checkpoint=dict(type='SafeCheckpointHook'), warmup=dict(type='FitWarmupHook'))
