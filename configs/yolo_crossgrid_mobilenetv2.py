# MMDetection's MobileNetV2 YOLOv3 at 416 pixels, with YOLOv5's head, assignment and loss.
_base_ = 'mmdet::yolo/yolov3_mobilenetv2_8xb24-ms-416-300e_coco.py'
custom_imports = dict(imports=['mmdet_augfpn'])

model = dict(
    type='FastYOLOV3',
    data_preprocessor=dict(type='FastDetDataPreprocessor'),
    backbone=dict(
        type='FastMobileNetV2',
        out_indices=(2, 4, 7),
        act_cfg=dict(_delete_=True, type='ReLU6'),
        init_cfg=dict(type='HubWeights', checkpoint='timm/mobilenetv2_100.ra_in1k'),
    ),
    neck=dict(type='FastYOLOV3Neck', in_channels=[1280, 96, 32]),
    # This neck gives the coarsest level first, and so do the base's anchors, which suit 416 pixels.
    bbox_head=dict(
        _delete_=True,
        type='YOLOv5CrossGridHead',
        num_classes=80,
        in_channels=96,
        anchor_generator=_base_.model.bbox_head.anchor_generator,
    ),
    train_cfg=dict(_delete_=True, assigner=dict(type='YOLOv5CrossGridAssigner', num_cells=3, anchor_match='ratio')),
    test_cfg=dict(
        _delete_=True, score_thr=0.001, nms_pre=3000, nms=dict(type='nms', iou_threshold=0.6), max_per_img=100
    ),
)
find_unused_parameters = False
# The loss grows with the batch size, so the learning rate must not.
auto_scale_lr = None
default_hooks = dict(checkpoint=dict(type='SafeCheckpointHook'), warmup=dict(type='FitWarmupHook'))
