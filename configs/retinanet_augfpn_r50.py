_base_ = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])

model = dict(
    type='ConsistentSupervisionDetector',
    backbone=dict(type='FastResNet', init_cfg=dict(type='HubWeights', checkpoint='timm/resnet50.tv_in1k')),
    neck=dict(type='AugFPN'),
    train_cfg=dict(assigner=dict(type='FastMaxIoUAssigner')),
)
default_hooks = dict(checkpoint=dict(type='SafeCheckpointHook'))
