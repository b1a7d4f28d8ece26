"""The `augfpn` command. Each module here is one subcommand, with `add_arguments` and `run`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from importlib import import_module

from mmengine.registry import init_default_scope

from ..engine.devices import is_first_rank
from ..engine.terminal import quiet_terminal

COMMANDS = ('demo', 'train', 'test', 'detect', 'explain', 'swap', 'upgrade', 'export', 'compare', 'anchors', 'sweep')


def parse(argv: list[str]) -> Namespace:
    parser = ArgumentParser('augfpn', description='AugFPN and cross-grid assignment for MMDetection 3.')
    commands = parser.add_subparsers(required=True, metavar='COMMAND')
    for name in COMMANDS:
        module = import_module(f'{__name__}.{name}')
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument('--verbose', action='store_true', help="show MMEngine's lines and every warning")
        command.set_defaults(run=module.run)
    if argv and argv[0] in COMMANDS:  # options may stand between the paths
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse(sys.argv[1:] if argv is None else argv)
    if os.getcwd() not in sys.path:  # for a config's custom_imports, as under `python -m`
        sys.path.insert(0, os.getcwd())
    init_default_scope('mmdet')
    try:
        with nullcontext() if args.verbose else quiet_terminal(not is_first_rank(vars(args).get('launcher', 'none'))):
            args.run(args)
    except (ValueError, OSError, FloatingPointError) as error:
        if sys.flags.dev_mode:  # PYTHONDEVMODE=1 shows the traceback
            raise
        sys.exit(f'augfpn: {error}')
    except KeyboardInterrupt:
        advice = ' To go on from the last checkpoint, repeat the command with --resume.' if 'resume' in args else ''
        print(f'augfpn: interrupted.{advice}', file=sys.stderr)
        sys.exit(130)
