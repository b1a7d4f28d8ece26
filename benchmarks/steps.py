"""Whole detectors: the time and the memory of a training step, and the time of inference."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import torch
from mmengine import Config

from mmdet_augfpn.engine import device
from mmdet_augfpn.tables import markdown_table

from .contenders import STOCK
from .timing import against_first, medians, number
from .workload import Weights, batches, build_detector, training_step

GPU_PASSES = 2  # over the batches, after the one that warms up


def training(configs: dict[str, Config], weights: Weights, batch_size: int, count: int, amp: bool) -> str:
    """`train_step`, from decoded images on the host to the optimiser's step, on `count` batches."""
    data, on_gpu = batches(configs[STOCK], 'train', batch_size, count), device() == 'cuda'
    steps, peaks = {}, {}
    for name, cfg in configs.items():
        other_models = 0
        if on_gpu:
            other_models = torch.cuda.memory_allocated()
            torch.cuda.reset_peak_memory_stats()
        steps[name] = training_step(cfg, weights)
        _warm_up(steps[name], data)
        peaks[name] = [number((torch.cuda.max_memory_allocated() - other_models) / 2**20)] if on_gpu else []
    times = _take_turns(steps, data)
    header = [f'Training step, batch {batch_size}, {_precision(amp)}', 'ms', 'Speed', *(['Peak MiB'] if on_gpu else [])]
    return markdown_table(header, [[name, *against_first(times, name), *peaks[name]] for name in configs])


def inference(configs: dict[str, Config], weights: Weights, batch_size: int, count: int, amp: bool) -> str:
    """`test_step`, from decoded images on the host to the detections; with `amp`, in both precisions."""
    data = batches(configs[STOCK], 'test', batch_size, count)
    models = {name: build_detector(cfg, weights).eval() for name, cfg in configs.items()}
    header, rows = [f'Inference, batch {batch_size}'], {name: [name] for name in configs}
    for mixed in (False, True) if amp else (False,):
        steps: dict[str, Callable] = {name: partial(_detect, model, mixed) for name, model in models.items()}
        for step in steps.values():
            _warm_up(step, data)
        times = _take_turns(steps, data)
        header += [f'{_precision(mixed)}, ms', 'Speed']
        for name, row in rows.items():
            row += against_first(times, name)
    return markdown_table(header, rows.values())


def _detect(model: Any, amp: bool, batch: dict) -> None:
    with torch.no_grad(), torch.autocast(device(), enabled=amp):
        model.test_step(batch)


def _warm_up(step: Callable, data: list[dict]) -> None:
    for batch in data if device() == 'cuda' else data[:1]:  # cuDNN makes a plan for each new shape
        step(batch)


def _take_turns(steps: dict[str, Callable], data: list[dict]) -> dict[str, float]:
    """Median milliseconds. All contenders take one batch before any takes the next."""

    def on_next_batch(step: Callable) -> Callable:
        source = cycle(data)
        return lambda: step(next(source))

    passes = GPU_PASSES if device() == 'cuda' else 1
    return medians({name: on_next_batch(step) for name, step in steps.items()}, passes * len(data), warm_up=0)


def _precision(amp: bool) -> str:
    if not amp:
        return 'float32'
    return 'float16 AMP' if device() == 'cuda' else 'bfloat16 AMP'
