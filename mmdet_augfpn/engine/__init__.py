"""A run: its folder, its device, its runner and its checkpoints."""

from .checkpoints import SafeCheckpointHook
from .running import build_runner, device, resuming, with_amp, with_tta

__all__ = ['SafeCheckpointHook', 'build_runner', 'device', 'resuming', 'with_amp', 'with_tta']
