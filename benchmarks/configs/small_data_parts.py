# The paper's R50 with the parts in their small-data forms, as `swap` writes them.
_base_ = '../../configs/faster_rcnn_fpn_r50.py'

model = dict(
    neck=dict(type='AugFPN', start_as_fpn=True),
    roi_head=dict(
        type='ConsistentSupervisionRoIHead',
        aux_one_lateral=True,
        aux_loss_weight=0.1,
        aux_bbox_head=dict(fc_out_channels=96),
        bbox_roi_extractor=dict(type='TwoViewRoIExtractor'),
    ),
)
