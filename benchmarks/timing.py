"""Takes times, and puts them into words."""

import platform
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import mmcv
import torch

from mmdet_augfpn.engine import device


def medians(actions: Mapping[str, Callable], repeats: int, warm_up: int = 1) -> dict[str, float]:
    """Median milliseconds of each action. They take turns, so that a busy spell hits all alike."""
    wait = torch.cuda.synchronize if device() == 'cuda' else lambda: None
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(warm_up + repeats):
        for name, action in actions.items():
            wait()
            start = time.perf_counter()
            action()
            wait()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values[warm_up:]) for name, values in times.items()}


def number(value: float) -> str:
    return f'{value:,.0f}' if value >= 100 else f'{value:.3g}'


def versus(label: str, times: dict[str, float]) -> list[str]:
    """A row for a baseline and ours, in that order."""
    baseline, ours = times.values()
    return [label, number(baseline), number(ours), f'{baseline / ours:.1f}x']


def against_first(times: Mapping[str, float], name: str) -> list[str]:
    """Cells for the time of `name`, and for its speed as a multiple of the first contender's."""
    baseline = next(iter(times.values()))
    return [number(times[name]), f'{baseline / times[name]:.2f}x']


def machine() -> str:
    cpuinfo = Path('/proc/cpuinfo').read_text().splitlines() if sys.platform == 'linux' else []
    cpu = next((line.partition(': ')[2] for line in cpuinfo if line.startswith('model name')), platform.processor())
    gpu = f'{torch.cuda.get_device_name()}; ' if device() == 'cuda' else ''
    ops = 'compiled' if hasattr(sys.modules['mmcv._ext'], '__file__') else "lite, with torchvision's ops"
    return (
        f'{gpu}{cpu}, {torch.get_num_threads()} threads; Python {platform.python_version()}, '
        f'torch {torch.__version__}, mmcv {mmcv.__version__} ({ops})'
    )
