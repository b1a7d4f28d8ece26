# Baseline: mmdet::faster_rcnn/faster-rcnn_r101_fpn_1x_coco.py
_base_ = 'faster_rcnn_augfpn_r50.py'

model = dict(backbone=dict(depth=101, init_cfg=dict(type='Pretrained', checkpoint='torchvision://resnet101')))
