"""A run: its folder, its device, its runner and its checkpoints."""

from . import muon, time_limit  # noqa: F401  (they register their classes)
from .checkpoint_file import Checkpoint, read_checkpoint
from .devices import device, take_device, with_amp
from .results_folder import results_folder
from .training import train

__all__ = ['Checkpoint', 'device', 'read_checkpoint', 'results_folder', 'take_device', 'train', 'with_amp']
