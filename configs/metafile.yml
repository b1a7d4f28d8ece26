Collections:
- Name: mmdet-augfpn
  Paper:
    Title: 'AugFPN: Improving Multi-scale Feature Learning for Object Detection'
    URL: https://arxiv.org/abs/1912.05384
  README: configs/README.md
Models:
- Name: ablation_cs_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_cs_r50.py
  Metadata:
    Parameters: 41753056
    FLOPs: 215931657472
    Input Size: 800x1344
- Name: ablation_cs_rfa_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_cs_rfa_r50.py
  Metadata:
    Parameters: 43530467
    FLOPs: 216264121600
    Input Size: 800x1344
- Name: ablation_cs_srs_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_cs_srs_r50.py
  Metadata:
    Parameters: 42024676
    FLOPs: 229278473472
    Input Size: 800x1344
- Name: ablation_rfa_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_rfa_r50.py
  Metadata:
    Parameters: 43530467
    FLOPs: 216264121600
    Input Size: 800x1344
- Name: ablation_rfa_srs_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_rfa_srs_r50.py
  Metadata:
    Parameters: 43802087
    FLOPs: 229610937600
    Input Size: 800x1344
- Name: ablation_srs_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_srs_r50.py
  Metadata:
    Parameters: 42024676
    FLOPs: 229278473472
    Input Size: 800x1344
- Name: cascade_rcnn_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/cascade_rcnn_augfpn_r50.py
  Metadata:
    Parameters: 71987037
    FLOPs: 283942329600
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_convnext_atto_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_convnext_atto_quick.py
  Metadata:
    Parameters: 4664543
    FLOPs: 1805108608
    Input Size: 256x320
- Name: faster_rcnn_augfpn_crossgrid_r50
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_crossgrid_r50.py
  Metadata:
    Parameters: 43802087
    FLOPs: 229610937600
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_mobilenetv2
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_mobilenetv2.py
  Metadata:
    Parameters: 21311655
    FLOPs: 141145930752
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_mobilenetv2_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_mobilenetv2_quick.py
  Metadata:
    Parameters: 3670891
    FLOPs: 1722440448
    Input Size: 352x352
- Name: faster_rcnn_augfpn_r101
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_r101.py
  Metadata:
    Parameters: 62794215
    FLOPs: 309158534400
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_r50.py
  Metadata:
    Parameters: 43802087
    FLOPs: 229610937600
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_r50_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_r50_quick.py
  Metadata:
    Parameters: 43478187
    FLOPs: 25999543808
    Input Size: 352x352
- Name: faster_rcnn_augfpn_sizerule_mobilenetv2_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_sizerule_mobilenetv2_quick.py
  Metadata:
    Parameters: 3670891
    FLOPs: 1722440448
    Input Size: 352x352
- Name: faster_rcnn_augfpn_x101
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_x101.py
  Metadata:
    Parameters: 62422759
    FLOPs: 312771206400
    Input Size: 800x1344
- Name: faster_rcnn_fpn_mobilenetv2
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_fpn_mobilenetv2.py
  Metadata:
    Parameters: 19852448
    FLOPs: 127508150272
    Input Size: 800x1344
- Name: faster_rcnn_fpn_mobilenetv2_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_fpn_mobilenetv2_quick.py
  Metadata:
    Parameters: 3392100
    FLOPs: 1626852160
    Input Size: 352x352
- Name: faster_rcnn_fpn_r50
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_fpn_r50.py
  Metadata:
    Parameters: 41753056
    FLOPs: 215931657472
    Input Size: 800x1344
- Name: faster_rcnn_fpn_r50_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_fpn_r50_quick.py
  Metadata:
    Parameters: 41429156
    FLOPs: 24635920128
    Input Size: 352x352
- Name: fcos_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/fcos_augfpn_r50.py
  Metadata:
    Parameters: 34072733
    FLOPs: 210108284928
    Input Size: 800x1344
- Name: mask_rcnn_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/mask_rcnn_augfpn_r50.py
  Metadata:
    Parameters: 46716987
    FLOPs: 287935520000
    Input Size: 800x1344
- Name: retinanet_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/retinanet_augfpn_r50.py
  Metadata:
    Parameters: 39746103
    FLOPs: 250820001792
    Input Size: 800x1344
- Name: yolo_crossgrid_augfpn_mobilenetv2
  In Collection: mmdet-augfpn
  Config: configs/yolo_crossgrid_augfpn_mobilenetv2.py
  Metadata:
    Parameters: 3082496
    FLOPs: 1458026080
    Input Size: 416x416
- Name: yolo_crossgrid_mobilenetv2
  In Collection: mmdet-augfpn
  Config: configs/yolo_crossgrid_mobilenetv2.py
  Metadata:
    Parameters: 3580445
    FLOPs: 2502373536
    Input Size: 416x416
- Name: yolo_crossgrid_mobilenetv2_quick
  In Collection: mmdet-augfpn
  Config: configs/yolo_crossgrid_mobilenetv2_quick.py
  Metadata:
    Parameters: 3580445
    FLOPs: 1184555520
    Input Size: 256x320
- Name: yolo_v3rule_mobilenetv2_quick
  In Collection: mmdet-augfpn
  Config: configs/yolo_v3rule_mobilenetv2_quick.py
  Metadata:
    Parameters: 3580445
    FLOPs: 1184555520
    Input Size: 256x320
