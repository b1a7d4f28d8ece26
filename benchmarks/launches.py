"""What a training step asks of a real GPU, as torch's profiler sees it.

The profiler can leave its callbacks in the process, which slows every later launch. So this runs after all timings.
"""

from collections.abc import Callable, Sequence

import torch
from mmengine import Config
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from mmdet_augfpn.engine import device
from mmdet_augfpn.tables import markdown_table

from .contenders import STOCK
from .timing import number
from .workload import Weights, batches, training_step

WAITS = ('cudaStreamSynchronize', 'cudaEventSynchronize')
WARM_UP = 2


def run(configs: dict[str, Config], weights: Weights, batch_sizes: Sequence[int]) -> str:
    if device() != 'cuda':
        raise ValueError('Launches are counted on a GPU, and there is none.')
    data = [batches(configs[STOCK], 'train', size, 1)[0] for size in batch_sizes]
    header, rows = ['One training step, profiled'], []
    for size in batch_sizes:
        header += [f'Kernels and copies, batch {size}', 'Host waits', 'GPU busy, ms']
    for name, cfg in configs.items():
        step = training_step(cfg, weights)
        rows.append([name, *(cell for batch in data for cell in _profiled(step, batch))])
    return markdown_table(header, rows)


def _profiled(step: Callable, batch: dict) -> list[str]:
    for _ in range(WARM_UP):
        step(batch)
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        step(batch)
    events = profiler.events() or []
    busy = [event.time_range.elapsed_us() for event in events if event.device_type == DeviceType.CUDA]
    waits = sum(event.name in WAITS for event in events)
    return [f'{len(busy):,}', f'{waits:,}', number(sum(busy) / 1000)]
