"""Swap AugFPN into every stock FPN config; build each, and run one of each kind."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..experiments.sweep import sweep


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        'pattern', nargs='?', default='**/*.py', help="a glob in MMDetection's configs, such as 'fcos/*.py'"
    )
    parser.add_argument('-o', '--out', type=Path, default=Path('work_dirs/sweep'), help='default: work_dirs/sweep')


def run(args: Namespace) -> None:
    records = sweep(args.pattern, args.out)
    print((args.out / 'sweep.md').read_text())
    print(f'{sum("ran" in record for record in records)} kinds of detector ran. Details: {args.out / "sweep.json"}')
    if failed := [record['config'] for record in records if record['outcome'] == 'failed']:
        raise ValueError(f'The swap breaks {", ".join(failed)}.')
