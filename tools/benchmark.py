#!/usr/bin/env python
"""Times our modules beside their baselines, and prints Markdown tables."""

import os
import sys
import tempfile
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # benchmarks/ is not installed

import mmdet_augfpn  # noqa: F401  # isort: skip  (first: under mmcv-lite, MMDetection does not import without it)
import torch
from mmengine import Config
from mmengine.registry import init_default_scope

from benchmarks import cross_grid, epochs, label_files, launches, pooling, shipping, steps, workload
from benchmarks.contenders import PLAIN, STOCK, SWITCHES, contenders
from benchmarks.miniature import miniature
from benchmarks.scenes import write_scenes
from benchmarks.timing import machine
from mmdet_augfpn.engine import device, read_checkpoint, with_amp
from mmdet_augfpn.engine.cpu import has_native_bfloat16, reuse_freed_memory
from mmdet_augfpn.ops.kernels import triton_runs_on

ON_ANY_DEVICE = ('pooling', 'cross-grid', 'data', 'labels', 'steps', 'inference', 'epochs')
USE_WEIGHTS = {'steps', 'inference', 'launches', *shipping.SECTIONS}


def parse_args() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    sections, usual = sorted({*ON_ANY_DEVICE, *USE_WEIGHTS}), f'default: {" ".join(ON_ANY_DEVICE)}'
    parser.add_argument('--only', nargs='+', choices=sections, default=ON_ANY_DEVICE, help=usual)
    parser.add_argument(
        '--model', default='r50', choices=['r50', 'mobilenetv2', 'mobilenetv2_quick'], help='of the zoo'
    )
    parser.add_argument('--data', type=Path, help="a COCO-format folder (default: generated scenes of COCO's sizes)")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument('--checkpoint', type=Path, help="trained weights, FPN's or AugFPN's, for typical proposals")
    weights.add_argument('--fit-steps', type=int, help='get such weights by training this long, without a download')
    parser.add_argument('--batch', type=int, nargs='+', default=[2], help='batch sizes in training')
    parser.add_argument('--inference-batch', type=int, nargs='+', default=[1], help='batch sizes in inference')
    parser.add_argument('--epoch-images', type=int, help='limit an epoch to this many images')
    parser.add_argument('--repeats', type=int, default=5, help='for detectors, the number of different batches')
    parser.add_argument('--amp', action='store_true', help='mixed precision, beside stock FPN in float32')
    parser.add_argument('--also', nargs='+', default=[], metavar='CONFIG', help='further detectors to time')
    parser.add_argument('--no-stock-parts', action='store_true', help='leave out the slowest contender')
    parser.add_argument('--triton', action='store_true', help='also time ours with Triton and with CUDA graphs')
    parser.add_argument('--default-malloc', action='store_true', help='leave glibc as it is, for both sides')
    parser.add_argument('--miniature', action='store_true', help='tiny pooling and detectors, to try the benchmark')
    parser.add_argument('--out', type=Path, help='also write the tables to this file')
    return parser.parse_args()


def report(args: Namespace, scratch: Path) -> Iterator[str]:
    """Paragraphs and tables, each as soon as it is measured."""
    yield f'{machine()}\n'
    if args.miniature:
        yield 'The pooling and the detectors are miniatures, so their times mean nothing.\n'
    if args.amp and device() == 'cpu' and not has_native_bfloat16():
        yield 'Torch finds no native bfloat16 on this CPU. The AMP rows time its emulation, which is slow.\n'
    if args.triton and not triton_runs_on(torch.device(device())):
        args.triton = False
        yield 'Our Triton kernels cannot run here, so their rows are left out.\n'
    cases = [pooling.MINIATURE] if args.miniature else pooling.CASES
    time_pooling = partial(pooling.run, cases, args.repeats, args.triton)
    if 'pooling' in args.only:  # first, since glibc cannot be set back
        yield time_pooling('Pooling from 4 levels' + (', default allocator' if device() == 'cpu' else ''))
    if not args.default_malloc:
        reuse_freed_memory()
        if 'pooling' in args.only and device() == 'cpu':
            yield time_pooling("Pooling from 4 levels, our commands' allocator")
    if 'cross-grid' in args.only:
        yield cross_grid.run(args.repeats)
    if 'labels' in args.only:
        yield label_files.run()
    if 'data' in args.only:
        from benchmarks import data  # Unix only

        yield data.run()
    if {*USE_WEIGHTS, 'epochs'}.intersection(args.only):
        if not args.data:
            train = max(2 * workload.FIT_BATCHES, args.repeats * max(args.batch))
            write_scenes(scratch, train, val=args.repeats * max(args.inference_batch))
        configs = contenders(args.model, args.data or scratch, args.triton, args.also)
        if args.no_stock_parts:
            del configs[PLAIN]
        if args.miniature:
            configs = {name: miniature(cfg) for name, cfg in configs.items()}
        yield from detectors(args, configs)


def detectors(args: Namespace, configs: dict[str, Config]) -> Iterator[str]:
    as_trained = {name: with_amp(cfg) for name, cfg in configs.items()} if args.amp else configs
    if 'epochs' in args.only:
        unswitched = {name: cfg for name, cfg in as_trained.items() if name not in SWITCHES}
        yield from (epochs.run(unswitched, size, args.epoch_images) for size in args.batch)
    if USE_WEIGHTS.isdisjoint(args.only):
        return
    weights, origin = shared_weights(args, configs[STOCK])
    proposals = workload.describe_proposals(configs[STOCK], weights, args.repeats)
    yield f'Faster R-CNN, {args.model}, on {args.data or "generated scenes"}, with {origin}. {proposals}'
    if 'steps' in args.only:
        yield from (steps.training(configs, weights, size, args.repeats, args.amp) for size in args.batch)
    if 'inference' in args.only:
        yield from (steps.inference(configs, weights, size, args.repeats, args.amp) for size in args.inference_batch)
    if 'launches' in args.only:
        yield launches.run({name: as_trained[name] for name in (STOCK, 'AugFPN')}, weights, args.batch)
    yield from shipping.run(args.only, configs, weights, args.repeats)


def shared_weights(args: Namespace, stock: Config) -> tuple[workload.Weights, str]:
    """The weights, and their origin in words."""
    if args.checkpoint:
        return read_checkpoint(args.checkpoint).weights, f'the weights of {args.checkpoint.name}'
    if args.fit_steps:
        return workload.fit_weights(stock, args.fit_steps), f'weights from {args.fit_steps} steps of stock FPN'
    return None, 'an ImageNet backbone and untrained heads'


def main() -> None:
    args, terminal = parse_args(), sys.stdout
    warnings.simplefilter('ignore')
    init_default_scope('mmdet')
    if args.out:
        args.out.parent.mkdir(parents=True, exist_ok=True)
    parts = []
    with open(os.devnull, 'w') as silence, redirect_stdout(silence), tempfile.TemporaryDirectory() as scratch:
        for part in report(args, Path(scratch)):
            print(part, file=terminal, flush=True)
            parts.append(part)
            if args.out:
                args.out.write_text('\n'.join(parts), encoding='utf-8')


if __name__ == '__main__':
    main()
