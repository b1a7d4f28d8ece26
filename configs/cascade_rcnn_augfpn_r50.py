_base_ = 'mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])

model = dict(
    type='FastCascadeRCNN',
    data_preprocessor=dict(type='FastDetDataPreprocessor'),
    backbone=dict(type='FastResNet', init_cfg=dict(type='HubWeights', checkpoint='timm/resnet50.tv_in1k')),
    neck=dict(type='AugFPN'),
    rpn_head=dict(type='FastRPNHead'),
    roi_head=dict(
        type='ConsistentSupervisionCascadeRoIHead',
        bbox_roi_extractor=dict(type='SoftRoIExtractor', roi_layer=dict(sampling_ratio=2)),
    ),
)
for stage in [_base_.model.train_cfg.rpn, *_base_.model.train_cfg.rcnn]:
    stage.assigner.type, stage.sampler.type = 'FastMaxIoUAssigner', 'FastRandomSampler'
for stage in _base_.model.roi_head.bbox_head:
    stage.type = 'FastShared2FCBBoxHead'
del stage
auto_scale_lr = dict(enable=True, base_lr=_base_.optim_wrapper.optimizer.lr)
default_hooks = dict(checkpoint=dict(type='SafeCheckpointHook'), warmup=dict(type='FitWarmupHook'))
