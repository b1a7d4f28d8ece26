"""Train a detector."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config, swap_with_report
from ..engine import device, train
from ..engine.ending import ending
from ..engine.progress import progress_hooks
from ..engine.training import Origin
from .common import add_backbone, add_config, add_run, begin_run, with_chosen_backbone
from .sizing import add_sizing, keys_set, sized_on_data

RECIPES = dict(cpu='faster_rcnn_augfpn_mobilenetv2_quick', cuda='faster_rcnn_augfpn_r50_quick')


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser, nargs='?')
    parser.epilog = f'Without CONFIG: {RECIPES["cuda"]} on a GPU, and {RECIPES["cpu"]} on a CPU.'
    add_run(parser, 'for logs and checkpoints (default: work_dirs/CONFIG, numbered if that is taken)')
    add_sizing(parser)
    add_backbone(parser)
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate to the batch size')
    parser.add_argument('--resume', nargs='?', const='auto', help="from this checkpoint, or this run's latest")


def run(args: Namespace) -> None:
    begin_run(args)
    options = args.cfg_options or {}
    as_written = with_chosen_backbone(args.config or _default_recipe(args), args)
    cfg = load_config(as_written, options)
    if args.augfpn:
        cfg, report = swap_with_report(cfg)
        print(*report.lines, sep='\n')
        cfg.work_dir, cfg.resume = f'work_dirs/{Path(cfg.filename).stem}_augfpn', options.get('resume', False)
    cfg.launcher = args.launcher
    cfg = sized_on_data(cfg, args)
    with progress_hooks() as hooks:
        runner = train(
            cfg,
            work_dir=args.work_dir or options.get('work_dir'),
            resume=True if args.resume == 'auto' else args.resume or False,
            scale_lr=args.auto_scale_lr or bool(options.get('auto_scale_lr.enable')),
            origin=Origin(as_written, keys_set(args)),
            hooks=hooks,
        )
    if runner.rank == 0:
        print(ending(runner))


def _default_recipe(args: Namespace) -> str:
    if not args.data:
        raise ValueError('Name your labelled folder with --data DIR, or a CONFIG that has its own data.')
    recipe = RECIPES.get(device(), RECIPES['cuda'])
    print(f'The config is {recipe}, the small-data recipe for this device.', flush=True)
    return recipe
