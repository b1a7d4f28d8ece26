#!/usr/bin/env python
"""Times our modules beside their baselines, and prints Markdown tables."""

import os
import tempfile
import warnings
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from mmengine.registry import init_default_scope

from benchmarks import cross_grid, models, pooling
from benchmarks.timing import machine
from mmdet_augfpn.data.shapes import write_shapes
from mmdet_augfpn.engine.cpu import reuse_freed_memory

SECTIONS = ('pooling', 'cross-grid', 'steps', 'epochs', 'data')


def parse_args() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('--only', nargs='+', choices=SECTIONS, default=SECTIONS)
    parser.add_argument('--model', default='r50', choices=['r50', 'mobilenetv2', 'mobilenetv2_quick'])
    parser.add_argument('--data', type=Path, help='a COCO-format folder (default: generated shapes)')
    parser.add_argument('--checkpoint', type=Path, help="trained weights, FPN's or AugFPN's, for typical proposals")
    parser.add_argument('--batch', type=int, default=2)
    parser.add_argument('--inference-batch', type=int, default=1)
    parser.add_argument('--epoch-images', type=int, help='limit an epoch to this many images')
    parser.add_argument('--repeats', type=int, default=5)
    parser.add_argument('--amp', action='store_true', help='train in mixed precision')
    parser.add_argument('--triton', action='store_true', help='pool with the Triton kernel')
    parser.add_argument('--default-malloc', action='store_true', help='leave glibc as it is, for both sides')
    return parser.parse_args()


def measure(section: str, args: Namespace, scratch: Path) -> str:
    if section == 'pooling':
        return pooling.run(args.repeats, args.triton)
    if section == 'cross-grid':
        return cross_grid.run(args.repeats)
    if section == 'data':
        from benchmarks import data  # Unix only

        return data.run()
    if not args.data:
        write_shapes(scratch, train=16, val=8)
    configs = models.contenders(args.model, args.data or scratch, args.batch, args.amp, args.triton)
    if section == 'steps':
        return models.steps(configs, args.checkpoint, args.repeats, args.inference_batch)
    return models.epochs(configs, args.epoch_images)


def main() -> None:
    args = parse_args()
    warnings.simplefilter('ignore')
    init_default_scope('mmdet')
    if not args.default_malloc:
        reuse_freed_memory()
    print(machine(), end='\n\n')
    with open(os.devnull, 'w') as silence, tempfile.TemporaryDirectory() as scratch:
        for section in args.only:
            with redirect_stdout(silence):
                result = measure(section, args, Path(scratch))
            print(result, flush=True)


if __name__ == '__main__':
    main()
