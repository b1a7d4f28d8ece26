"""Train several configs under the same seeds and compare them. One FPN config is compared with its swap."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config
from ..engine import take_device, with_amp
from ..experiments.compare import compare
from ..experiments.contenders import like_against_like, with_its_swap
from .common import add_config, add_data, with_data


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser, nargs='+')
    add_data(parser, required=True)
    parser.add_argument('--seeds', type=int, default=3, help='runs per config, with seeds 0, 1, ... (default: 3)')
    parser.add_argument('--out', type=Path, default=Path('work_dirs/compare'), help='default: work_dirs/compare')
    parser.add_argument('--min-boxes', type=int, default=0, help='score only classes with this many training boxes')
    parser.add_argument('--holdout', action='store_true', help='score on a fifth of the training set, for tuning')
    parser.add_argument('--amp', action='store_true', help='mixed precision')
    parser.add_argument('--jobs', type=int, default=1, help='runs at a time (default: 1)')
    parser.add_argument('--as-is', action='store_true', help='let the sides differ in load_from and faster modules')


def run(args: Namespace) -> None:
    if args.seeds < 1 or args.jobs < 1:
        raise ValueError('--seeds and --jobs must be at least 1.')
    print(take_device())
    stems = [Path(name).stem for name in args.config]
    names = stems if len(set(stems)) == len(stems) else args.config
    configs = {name: load_config(source, args.cfg_options) for name, source in zip(names, args.config)}
    if len(configs) == 1:
        configs = with_its_swap(*configs.popitem())
    configs, notes = (configs, ['The configs were run as they are.']) if args.as_is else like_against_like(configs)
    for name, cfg in configs.items():
        cfg = with_data(cfg, args, min_boxes=args.min_boxes, holdout=args.holdout)
        configs[name] = with_amp(cfg) if args.amp else cfg
    print(compare(configs, args.seeds, args.out, args.jobs, notes))
    print(f'Wrote results.md, results.json and curves.png to {args.out}.')
