# Like its base, this starts from Caffe-style ImageNet weights, which OpenMMLab hosts.
_base_ = 'mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])

model = dict(
    type='ConsistentSupervisionDetector',
    data_preprocessor=dict(type='FastDetDataPreprocessor'),
    backbone=dict(type='FastResNet'),
    neck=dict(type='AugFPN'),
)
auto_scale_lr = dict(enable=True, base_lr=_base_.optim_wrapper.optimizer.lr)
default_hooks = dict(checkpoint=dict(type='SafeCheckpointHook'), warmup=dict(type='FitWarmupHook'))
