"""Detections against labelled objects: COCO's figures, and the mistakes behind them."""

from .evaluation import Evaluation, Scores
from .metric import FastCocoMetric
from .precision import COCO_DETECTIONS

__all__ = ['COCO_DETECTIONS', 'Evaluation', 'FastCocoMetric', 'Scores']
