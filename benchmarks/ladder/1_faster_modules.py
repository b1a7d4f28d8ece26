# Version 0.1.0's quick FPN recipe, on today's faster modules.
_base_ = '../../configs/earlier/faster_rcnn_fpn_mobilenetv2_quick.py'

fit_to_data = dict(settings={})  # so that --data leaves its training proposals alone, also on crowded images
