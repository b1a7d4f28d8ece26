"""Train a detector."""

from argparse import ArgumentParser, Namespace

from ..engine import build_runner, resuming, with_amp
from .common import add_config, add_run, run_config


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_run(parser)
    parser.add_argument('--amp', action='store_true', help='mixed precision: float16 on a GPU, bfloat16 on the CPU')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate to the batch size')
    parser.add_argument('--resume', nargs='?', const='auto', help="from this checkpoint, or the work dir's latest")


def run(args: Namespace) -> None:
    cfg = run_config(args)
    if args.amp:
        cfg = with_amp(cfg)
    if args.auto_scale_lr:
        if 'base_batch_size' not in (cfg.get('auto_scale_lr') or {}):
            raise ValueError('--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.')
        cfg.auto_scale_lr.enable = True
    if args.resume == 'auto':
        cfg = resuming(cfg)
    elif args.resume:
        cfg.resume, cfg.load_from = True, args.resume
    build_runner(cfg, 'train').train()
