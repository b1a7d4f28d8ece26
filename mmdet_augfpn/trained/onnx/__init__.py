"""A whole detector as one ONNX file: writing it, checking it, quantising it and running it."""

from .export import export_int8, export_onnx
from .runtime import OnnxPredictor, is_onnx_name

__all__ = ['OnnxPredictor', 'export_int8', 'export_onnx', 'is_onnx_name']
