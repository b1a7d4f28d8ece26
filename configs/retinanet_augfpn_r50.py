_base_ = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])

model = dict(
    type='ConsistentSupervisionDetector',
    data_preprocessor=dict(type='FastDetDataPreprocessor'),
    backbone=dict(type='FastResNet', init_cfg=dict(type='HubWeights', checkpoint='timm/resnet50.tv_in1k')),
    neck=dict(type='AugFPN'),
    bbox_head=dict(type='FastRetinaHead'),
    train_cfg=dict(assigner=dict(type='FastMaxIoUAssigner')),
)
auto_scale_lr = dict(enable=True, base_lr=_base_.optim_wrapper.optimizer.lr)
default_hooks = dict(checkpoint=dict(type='SafeCheckpointHook'), warmup=dict(type='FitWarmupHook'))
