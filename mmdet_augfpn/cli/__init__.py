"""The `augfpn` command. Each module here is one subcommand, with `add_arguments` and `run`."""

import sys
from argparse import ArgumentParser
from importlib import import_module

COMMANDS = ('demo', 'train', 'test', 'detect', 'explain', 'swap', 'upgrade', 'export', 'compare', 'anchors', 'sweep')


def build_parser() -> ArgumentParser:
    parser = ArgumentParser('augfpn', description='AugFPN and cross-grid assignment for MMDetection 3.')
    commands = parser.add_subparsers(required=True, metavar='COMMAND')
    for name in COMMANDS:
        module = import_module(f'{__name__}.{name}')
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: list[str] | None = None) -> None:
    args = build_parser().parse_args(argv)
    try:
        args.run(args)
    except (ValueError, OSError, FloatingPointError) as error:
        if sys.flags.dev_mode:  # PYTHONDEVMODE=1 shows the traceback
            raise
        sys.exit(f'augfpn: {error}')
