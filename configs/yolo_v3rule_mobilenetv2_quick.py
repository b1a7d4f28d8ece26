# The cross-grid recipe under YOLOv3's rule: one anchor, in one cell.
_base_ = 'yolo_crossgrid_mobilenetv2_quick.py'
earlier_recipe = 'yolo_v3rule_mobilenetv2_quick'

model = dict(train_cfg=dict(assigner=dict(num_cells=1, anchor_match='best_iou')))
