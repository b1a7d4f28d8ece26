"""Arguments that several commands share."""

import os
from argparse import ArgumentParser, Namespace
from typing import Any

from mmengine import Config, DictAction

from ..config import PARTS, load_config, swap_with_report, use_dataset

CONFIG_HELP = 'a path, the name of a zoo config, or mmdet::FOLDER/NAME.py'


def add_config(parser: ArgumentParser, nargs: Any = None) -> None:
    parser.add_argument('config', nargs=nargs, help=CONFIG_HELP)
    parser.add_argument(
        '--cfg-options', nargs='+', action=DictAction, metavar='KEY=VALUE', help='override config values'
    )


def add_data(parser: ArgumentParser, required: bool = False) -> None:
    parser.add_argument('--data', metavar='DIR', required=required, help='a folder of images with COCO annotations')
    parser.add_argument('--train-ann', metavar='FILE', help='the training annotations, if not found by name')
    parser.add_argument('--val-ann', metavar='FILE', help='the annotations to score on, if not found by name')


def add_parts(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--parts',
        nargs='+',
        choices=PARTS,
        default=PARTS,
        help='Residual Feature Augmentation, Soft RoI Selection, Consistent Supervision, faster modules (default: all)',
    )


def add_run(parser: ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument('--augfpn', action='store_true', help="swap AugFPN in for the config's FPN")
    parser.add_argument('--work-dir', help='where logs and checkpoints go (default: work_dirs/CONFIG)')
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    parser.add_argument('--local_rank', '--local-rank', type=int, default=0, help='set by the launcher')


def with_data(cfg: Config, args: Namespace, **options: Any) -> Config:
    if args.data is None:
        if args.train_ann or args.val_ann:
            raise ValueError('--train-ann and --val-ann go with --data DIR, which says where the images are.')
        return cfg
    return use_dataset(cfg, args.data, train_ann=args.train_ann, val_ann=args.val_ann, **options)


def run_config(args: Namespace, **data_options: Any) -> Config:
    """The config that `add_config` and `add_run` describe."""
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    cfg = load_config(args.config, args.cfg_options)
    if args.augfpn:
        cfg, report = swap_with_report(cfg)
        print('\n'.join(report.lines))
        cfg.setdefault('work_dir', f'work_dirs/{os.path.splitext(os.path.basename(args.config))[0]}_augfpn')
    cfg = with_data(cfg, args, **data_options)
    cfg.launcher = args.launcher
    if args.work_dir:
        cfg.work_dir = args.work_dir
    return cfg
