"""Report how well a config's anchors suit your data, and fit better ones."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config, write_override
from ..engine import results_folder
from ..experiments.anchors import anchor_report
from ..files import refuse_existing
from .common import add_config, add_data, with_data


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_data(parser, required=True)
    about = 'NEW.py: write a config with the fitted anchors. Or a folder for the plot (default: work_dirs/anchors)'
    parser.add_argument('-o', '--out', type=Path, help=about)


def run(args: Namespace) -> None:
    new_config = args.out if args.out and args.out.suffix == '.py' else None
    if new_config:
        refuse_existing(new_config)
    cfg = load_config(args.config, args.cfg_options)
    on_data = with_data(cfg, args, need_images=False)
    with results_folder(None if new_config else args.out, 'anchors') as results:
        report = anchor_report(on_data, results.scratch / 'anchors.png')
    if new_config:
        write_override(new_config, args.config, report.applied_to(cfg), [report.findings])
        advice = f'Wrote {new_config}. Train it with --data, as you would {args.config}.'
    else:
        advice = f'To use the fitted anchors, pass -o NEW.py, or add to your config:\n\n{report.config_lines()}'
    print(report.findings, advice, f'The plot is {results.folder / "anchors.png"}.', sep='\n\n')
