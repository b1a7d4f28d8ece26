"""Write a checkpoint for inference, without auxiliary heads or optimiser state."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config
from ..trained import export
from .common import add_config


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint', type=Path)
    parser.add_argument('-o', '--out', type=Path, help='default: NAME_exported.pth beside the checkpoint')


def run(args: Namespace) -> None:
    out = args.out or args.checkpoint.with_stem(f'{args.checkpoint.stem}_exported')
    export(load_config(args.config, args.cfg_options), args.checkpoint, out)
    print(f'Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).')
