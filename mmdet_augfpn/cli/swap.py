"""Write a config that puts AugFPN into an FPN detector."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config, swap_with_report, write_override
from .common import add_config, add_parts


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('-o', '--out', type=Path, required=True, metavar='NEW.py', help='the config to write')
    add_parts(parser)


def run(args: Namespace) -> None:
    cfg, report = swap_with_report(load_config(args.config, args.cfg_options), args.parts)
    cfg.update({key: value for key, value in (args.cfg_options or {}).items() if key in ('work_dir', 'resume')})
    write_override(args.out, args.config, cfg, report.left)
    print(*report.lines or ['It has these parts already.'], f'Wrote {args.out}.', sep='\n')
