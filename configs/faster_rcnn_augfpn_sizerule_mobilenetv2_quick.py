# Another name for the quick AugFPN recipe, which starts at FPN's choice by size.
_base_ = 'faster_rcnn_augfpn_mobilenetv2_quick.py'
earlier_recipe = 'faster_rcnn_augfpn_sizerule_mobilenetv2_quick'
