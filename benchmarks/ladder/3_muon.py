# Today's recipe without its input size, its crops, its rare classes, its second look and its vote.
_base_ = '../../configs/faster_rcnn_fpn_mobilenetv2_quick.py'

model = dict(test_cfg=dict(rcnn=dict(second_look=None, vote_iou=None)))

resize = dict(type='Resize', scale=(320, 240), keep_ratio=True)
_base_.train_dataloader.dataset.pipeline[2:4] = [resize]
_base_.val_dataloader.dataset.pipeline[1] = dict(resize)
_base_.test_dataloader.dataset.pipeline[1] = dict(resize)
train_dataloader = dict(batch_size=2, sampler=dict(type='DefaultSampler'))
