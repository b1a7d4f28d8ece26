# Like its base, this starts from Caffe-style ImageNet weights, which OpenMMLab hosts.
_base_ = 'mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])

model = dict(type='ConsistentSupervisionDetector', backbone=dict(type='FastResNet'), neck=dict(type='AugFPN'))
default_hooks = dict(checkpoint=dict(type='SafeCheckpointHook'))
