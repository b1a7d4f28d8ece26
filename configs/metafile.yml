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
    FLOPs: 216263315200
    Input Size: 800x1344
- Name: ablation_cs_srs_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_cs_srs_r50.py
  Metadata:
    Parameters: 42024676
    FLOPs: 229228297472
    Input Size: 800x1344
- Name: ablation_rfa_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_rfa_r50.py
  Metadata:
    Parameters: 43530467
    FLOPs: 216263315200
    Input Size: 800x1344
- Name: ablation_rfa_srs_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_rfa_srs_r50.py
  Metadata:
    Parameters: 43802087
    FLOPs: 229559955200
    Input Size: 800x1344
- Name: ablation_srs_r50
  In Collection: mmdet-augfpn
  Config: configs/ablation_srs_r50.py
  Metadata:
    Parameters: 42024676
    FLOPs: 229228297472
    Input Size: 800x1344
- Name: cascade_rcnn_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/cascade_rcnn_augfpn_r50.py
  Metadata:
    Parameters: 71987037
    FLOPs: 283790995200
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_convnext_atto_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_convnext_atto_quick.py
  Metadata:
    Parameters: 4571089
    FLOPs: 2280324992
    Input Size: 352x352
- Name: faster_rcnn_augfpn_crossgrid_r50
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_crossgrid_r50.py
  Metadata:
    Parameters: 43802087
    FLOPs: 229559955200
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_mobilenetv2
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_mobilenetv2.py
  Metadata:
    Parameters: 21311655
    FLOPs: 141094948352
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_mobilenetv2_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_mobilenetv2_quick.py
  Metadata:
    Parameters: 3658649
    FLOPs: 1662386048
    Input Size: 352x352
- Name: faster_rcnn_augfpn_r101
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_r101.py
  Metadata:
    Parameters: 62794215
    FLOPs: 309107552000
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_r50.py
  Metadata:
    Parameters: 43802087
    FLOPs: 229559955200
    Input Size: 800x1344
- Name: faster_rcnn_augfpn_r50_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_r50_quick.py
  Metadata:
    Parameters: 43280857
    FLOPs: 25032558208
    Input Size: 352x352
- Name: faster_rcnn_augfpn_sizerule_mobilenetv2_quick
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_sizerule_mobilenetv2_quick.py
  Metadata:
    Parameters: 3658649
    FLOPs: 1662386048
    Input Size: 352x352
- Name: faster_rcnn_augfpn_x101
  In Collection: mmdet-augfpn
  Config: configs/faster_rcnn_augfpn_x101.py
  Metadata:
    Parameters: 62422759
    FLOPs: 312720224000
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
    FLOPs: 210107478528
    Input Size: 800x1344
- Name: mask_rcnn_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/mask_rcnn_augfpn_r50.py
  Metadata:
    Parameters: 46716987
    FLOPs: 287864467200
    Input Size: 800x1344
- Name: retinanet_augfpn_r50
  In Collection: mmdet-augfpn
  Config: configs/retinanet_augfpn_r50.py
  Metadata:
    Parameters: 39746103
    FLOPs: 250819195392
    Input Size: 800x1344
- Name: yolo_crossgrid_augfpn_mobilenetv2
  In Collection: mmdet-augfpn
  Config: configs/yolo_crossgrid_augfpn_mobilenetv2.py
  Metadata:
    Parameters: 3082496
    FLOPs: 1457959936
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
    FLOPs: 1791640224
    Input Size: 352x352
- Name: yolo_v3rule_mobilenetv2_quick
  In Collection: mmdet-augfpn
  Config: configs/yolo_v3rule_mobilenetv2_quick.py
  Metadata:
    Parameters: 3580445
    FLOPs: 1791640224
    Input Size: 352x352
