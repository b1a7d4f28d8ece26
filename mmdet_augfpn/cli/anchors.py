"""Report how well a config's anchors suit your data, and fit better ones."""

from argparse import ArgumentParser, Namespace

from ..config import load_config
from ..engine import results_folder
from ..experiments.anchors import anchor_report
from .common import add_config, add_data, add_out, with_data


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_data(parser, required=True)
    add_out(parser, 'anchors')


def run(args: Namespace) -> None:
    cfg = with_data(load_config(args.config, args.cfg_options), args, need_images=False)
    with results_folder(args.out, 'anchors') as results:
        report = anchor_report(cfg, results.scratch / 'anchors.png')
    print(f'{report}\n\nThe plot is {results.folder / "anchors.png"}.')
