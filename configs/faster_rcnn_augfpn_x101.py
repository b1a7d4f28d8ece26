# Baseline: mmdet::faster_rcnn/faster-rcnn_x101-32x4d_fpn_1x_coco.py
_base_ = 'faster_rcnn_augfpn_r50.py'

weights = dict(type='Pretrained', checkpoint='open-mmlab://resnext101_32x4d')
model = dict(backbone=dict(type='FastResNeXt', depth=101, groups=32, base_width=4, init_cfg=weights))
