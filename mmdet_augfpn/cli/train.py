"""Train a detector."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config, swap_with_report
from ..engine import train, with_amp
from ..engine.ending import ending
from ..engine.progress import progress_hooks
from ..engine.training import Origin
from .common import add_config, add_run, begin_run, with_data


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_run(parser, 'for logs and checkpoints (default: work_dirs/CONFIG, numbered if that is taken)')
    parser.add_argument('--amp', action='store_true', help='mixed precision: float16 on a GPU, bfloat16 on the CPU')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate to the batch size')
    parser.add_argument('--resume', nargs='?', const='auto', help="from this checkpoint, or this run's latest")


def run(args: Namespace) -> None:
    begin_run(args)
    options = args.cfg_options or {}
    as_written = load_config(args.config)
    cfg = load_config(as_written, options)
    if args.augfpn:
        cfg, report = swap_with_report(cfg)
        print(*report.lines, sep='\n')
        cfg.work_dir, cfg.resume = f'work_dirs/{Path(cfg.filename).stem}_augfpn', options.get('resume', False)
    cfg = with_data(cfg, args)
    cfg.launcher = args.launcher
    with progress_hooks() as hooks:
        runner = train(
            with_amp(cfg) if args.amp else cfg,
            work_dir=args.work_dir or options.get('work_dir'),
            resume=True if args.resume == 'auto' else args.resume or False,
            scale_lr=args.auto_scale_lr or bool(options.get('auto_scale_lr.enable')),
            origin=Origin(as_written, options),
            hooks=hooks,
        )
    if runner.rank == 0:
        print(ending(runner))
