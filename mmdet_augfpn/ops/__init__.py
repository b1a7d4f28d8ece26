"""Tensors in, tensors out. Nothing here knows of MMDetection."""

from .autocast import as_convolutions_read, autocast_dtype, grouped, weights_cast_together
from .best_scores import best_scores
from .blend import blend
from .boxes import (
    box_iou,
    centres_and_sizes,
    clip_boxes,
    coordinates_first,
    in_original_pixels,
    shorter_sides,
    take_rows,
)
from .chunks import padded_chunks, row_chunks
from .constants import cached_on_device, constant, upload
from .convolution import conv2d_by_products, faster_convolutions, prefers_products
from .focal_loss import focal_loss
from .graphs import Graphs
from .layout import to_channels_last, to_contiguous
from .nms import batched_nms, top_k
from .resize import adaptive_avg_pool, bilinear_upsample, scaled_size
from .roi_align import RoITaps, find_roi_taps, pyramid_roi_align
from .rows import pyramid_patches
from .tracing import is_being_traced
from .voting import voted_boxes
from .yolo_logits import one_hot_cross_entropy, read_logits

__all__ = [
    'Graphs',
    'RoITaps',
    'adaptive_avg_pool',
    'as_convolutions_read',
    'autocast_dtype',
    'batched_nms',
    'best_scores',
    'bilinear_upsample',
    'blend',
    'box_iou',
    'cached_on_device',
    'centres_and_sizes',
    'clip_boxes',
    'constant',
    'conv2d_by_products',
    'coordinates_first',
    'faster_convolutions',
    'find_roi_taps',
    'focal_loss',
    'grouped',
    'in_original_pixels',
    'is_being_traced',
    'one_hot_cross_entropy',
    'padded_chunks',
    'prefers_products',
    'pyramid_patches',
    'pyramid_roi_align',
    'read_logits',
    'row_chunks',
    'scaled_size',
    'shorter_sides',
    'take_rows',
    'to_channels_last',
    'to_contiguous',
    'top_k',
    'upload',
    'voted_boxes',
    'weights_cast_together',
]
