"""Swap AugFPN into every stock FPN config; build each, and run one of each kind."""

from argparse import ArgumentParser, Namespace

from ..engine import results_folder
from ..experiments.sweep import sweep
from .common import add_out


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        'pattern', nargs='?', default='**/*.py', help="a glob in MMDetection's configs, such as 'fcos/*.py'"
    )
    add_out(parser, 'sweep')


def run(args: Namespace) -> None:
    with results_folder(args.out, 'sweep') as results:
        records = sweep(args.pattern, results.scratch)
    print((results.folder / 'sweep.md').read_text())
    print(f'{sum("ran" in record for record in records)} kinds of detector ran.')
    print(f'The details are in {results.folder / "sweep.json"}.')
    if failed := [record['config'] for record in records if record['outcome'] == 'failed']:
        raise ValueError(f'The swap breaks {", ".join(failed)}.')
