"""Report how well a config's anchors suit your data, and fit better ones."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config
from ..experiments.anchors import anchor_report
from .common import add_config, add_data, with_data


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_data(parser, required=True)
    parser.add_argument('-o', '--out', type=Path, default=Path('work_dirs/anchors'), help='default: work_dirs/anchors')


def run(args: Namespace) -> None:
    cfg = with_data(load_config(args.config, args.cfg_options), args, need_images=False)
    print(anchor_report(cfg, args.out / 'anchors.png'))
    print(f'\nThe plot is {args.out / "anchors.png"}.')
