"""Whole detectors: the time and the memory of a training step, and the time of inference."""

import gc
import os
from collections.abc import Callable
from itertools import cycle
from unittest.mock import patch

import torch
from mmengine import Config

from mmdet_augfpn.engine import device, with_amp
from mmdet_augfpn.models.precision import keep_boxes_in_float32
from mmdet_augfpn.ops import graphs
from mmdet_augfpn.tables import markdown_table

from .contenders import STOCK, SWITCHES
from .timing import against_first, medians, number
from .workload import Weights, batches, build_detector, training_step

GPU_PASSES = 2  # over the batches, after those that warm up


def training(configs: dict[str, Config], weights: Weights, batch_size: int, count: int, amp: bool) -> str:
    """`train_step`, from decoded images on the host to the optimiser's step, on `count` batches.

    With `amp` every contender uses it, and stock FPN runs in float32 as well.
    """
    data, on_gpu = batches(configs[STOCK], 'train', batch_size, count), device() == 'cuda'
    if amp:
        configs = {STOCK: configs[STOCK]} | {_under_amp(name): with_amp(cfg) for name, cfg in configs.items()}
    steps, peaks = {}, {}
    if on_gpu:  # or the models of the table before could leave in the midst of this one
        gc.collect()
    for name, cfg in configs.items():
        other_models = torch.cuda.memory_allocated() + _kept_for_graphs() if on_gpu else 0
        steps[name] = _as_named(name, training_step(cfg, weights))
        if on_gpu:
            _warm_up(steps[name], data)
            peaks[name] = number((_peak_memory(steps[name], data) - other_models) / 2**20)
    for step in steps.values():  # on a GPU once more, since measuring has emptied the allocator's cache
        _warm_up(step, data)
    return _table(f'Training step, batch {batch_size}', _take_turns(steps, data), peaks)


def inference(configs: dict[str, Config], weights: Weights, batch_size: int, count: int, amp: bool) -> str:
    """`test_step`, from decoded images on the host to the detections; with `amp`, also as `detect --amp` runs it."""
    data = batches(configs[STOCK], 'test', batch_size, count)
    steps = {name: _detecting(cfg, weights, amp=False) for name, cfg in configs.items()}
    if amp:
        steps |= {_under_amp(name): _detecting(cfg, weights, amp=True) for name, cfg in configs.items()}
    steps = {name: _as_named(name, step) for name, step in steps.items()}
    for step in steps.values():
        _warm_up(step, data)
    return _table(f'Inference, batch {batch_size}', _take_turns(steps, data), peaks={})


def _detecting(cfg: Config, weights: Weights, amp: bool) -> Callable:
    model = build_detector(cfg, weights).eval()
    if amp:
        keep_boxes_in_float32(model)

    def detect(batch: dict) -> None:
        with torch.no_grad(), torch.autocast(device(), enabled=amp):
            model.test_step(batch)

    return detect


def _table(title: str, times: dict[str, float], peaks: dict[str, str]) -> str:
    """Speeds are against the first row, stock FPN in float32, and against it under AMP if that was timed."""
    columns = {'Speed': {name: against_first(times, name)[1] for name in times}}
    if stock_amp := times.get(_under_amp(STOCK)):
        columns['Against stock AMP'] = {name: f'{stock_amp / time:.2f}x' for name, time in times.items()}
    if peaks:
        columns['Peak MiB'] = peaks
    rows = [[name, number(time), *(column[name] for column in columns.values())] for name, time in times.items()]
    return markdown_table([title, 'ms', *columns], rows)


def _as_named(name: str, step: Callable) -> Callable:
    switches = next((names for label, names in SWITCHES.items() if name in (label, _under_amp(label))), [])
    wanted = {switch: str(int(switch in switches)) for names in SWITCHES.values() for switch in names}

    def switched(batch: dict) -> None:
        before = {switch: os.environ.get(switch, '') for switch in wanted}
        os.environ.update(wanted)
        try:
            step(batch)
        finally:
            os.environ.update(before)

    return switched


def _warm_up(step: Callable, data: list[dict]) -> None:
    """On a GPU, as in a long run: cuDNN has its plan for each shape, and we have our graph."""
    with patch.object(graphs, 'CALLS_BEFORE_CAPTURE', 0):
        for batch in 2 * data if device() == 'cuda' else data[:1]:
            step(batch)


def _peak_memory(step: Callable, data: list[dict]) -> int:
    torch.cuda.reset_peak_memory_stats()
    for batch in data:
        step(batch)
    return torch.cuda.max_memory_allocated() + _kept_for_graphs()


def _kept_for_graphs() -> int:
    """Bytes that torch counts as free, though only CUDA graphs can use them."""
    torch.cuda.empty_cache()
    segments = (segment for segment in torch.cuda.memory_snapshot() if any(segment['segment_pool_id']))
    return sum(segment['total_size'] - segment['allocated_size'] for segment in segments)


def _take_turns(steps: dict[str, Callable], data: list[dict]) -> dict[str, float]:
    """Median milliseconds. All contenders take one batch before any takes the next."""

    def on_next_batch(step: Callable) -> Callable:
        source = cycle(data)
        return lambda: step(next(source))

    passes = GPU_PASSES if device() == 'cuda' else 1
    return medians({name: on_next_batch(step) for name, step in steps.items()}, passes * len(data), warm_up=0)


def _under_amp(name: str) -> str:
    return f'{name}, {"float16" if device() == "cuda" else "bfloat16"} AMP'
