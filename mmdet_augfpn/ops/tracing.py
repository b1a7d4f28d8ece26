"""Tells whether operations are being recorded into a graph."""

import torch


def is_being_traced() -> bool:
    """True under `torch.jit.trace`, an ONNX export, `torch.export` and `torch.compile`."""
    is_compiling = hasattr(torch.compiler, 'is_compiling') and torch.compiler.is_compiling()  # from torch 2.3
    return is_compiling or torch.jit.is_tracing()
