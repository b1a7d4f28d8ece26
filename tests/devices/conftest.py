import pytest
import torch


@pytest.fixture
def full_float32(monkeypatch):
    """By default cuDNN rounds the inputs of float32 convolutions to 10 bits."""
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
