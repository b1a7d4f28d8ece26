"""Reads COCO-format data as labelling tools export it, and writes one canonical form for stock MMDetection."""

from .metric import SourceIdCocoMetric
from .prepare import DataOptions, Prepared, prepare

__all__ = ['DataOptions', 'Prepared', 'SourceIdCocoMetric', 'prepare']
