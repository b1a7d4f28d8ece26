"""Turn a trained FPN model into an AugFPN model with the same detections, ready to fine-tune."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..trained import upgrade
from .common import add_config, add_parts


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint')
    parser.add_argument('-o', '--out', type=Path, required=True, metavar='DIR', help='for augfpn.py and augfpn.pth')
    add_parts(parser)


def run(args: Namespace) -> None:
    report = upgrade(args.config, args.checkpoint, args.out, args.parts, args.cfg_options)
    lines = [line for line in report.lines if args.verbose or '-> Fast' not in line]
    if faster := len(report.lines) - len(lines):
        lines.append(f'changed {faster} more to their faster equals')
    print(*lines, f'Wrote {args.out / "augfpn.py"} and {args.out / "augfpn.pth"}.', sep='\n')
