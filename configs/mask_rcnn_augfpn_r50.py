_base_ = 'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])

soft = dict(type='SoftRoIExtractor', roi_layer=dict(sampling_ratio=2))
fast_targets = dict(assigner=dict(type='FastMaxIoUAssigner'), sampler=dict(type='FastRandomSampler'))
model = dict(
    type='FastMaskRCNN',
    data_preprocessor=dict(type='FastDetDataPreprocessor'),
    backbone=dict(type='FastResNet', init_cfg=dict(type='HubWeights', checkpoint='timm/resnet50.tv_in1k')),
    neck=dict(type='AugFPN'),
    rpn_head=dict(type='FastRPNHead'),
    roi_head=dict(
        type='ConsistentSupervisionRoIHead',
        bbox_roi_extractor=soft,
        bbox_head=dict(type='FastShared2FCBBoxHead'),
        mask_roi_extractor=soft,
    ),
    train_cfg=dict(rpn=fast_targets, rcnn=fast_targets),
)
auto_scale_lr = dict(enable=True, base_lr=_base_.optim_wrapper.optimizer.lr)
default_hooks = dict(checkpoint=dict(type='SafeCheckpointHook'), warmup=dict(type='FitWarmupHook'))
