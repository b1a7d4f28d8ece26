"""Write a checkpoint for inference, without auxiliary heads or optimiser state."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..trained import export
from .common import add_checkpoint, open_checkpoint


def add_arguments(parser: ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument('-o', '--out', type=Path, help='default: NAME_exported.pth beside the checkpoint')


def run(args: Namespace) -> None:
    cfg, checkpoint = open_checkpoint(args)
    source = Path(checkpoint.name)
    beside = Path() if '://' in checkpoint.name else source.parent
    out = args.out or beside / f'{source.stem}_exported{source.suffix}'
    export(cfg, checkpoint, out)
    print(f'Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).')
