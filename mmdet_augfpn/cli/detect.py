"""Find objects in images; save pictures and JSON."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config
from ..trained import find_images, load_detector, save_detections
from .common import add_config


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint')
    parser.add_argument('images', nargs='+', help='files or folders')
    parser.add_argument('-o', '--out', type=Path, default=Path('work_dirs/detect'), help='default: work_dirs/detect')
    parser.add_argument('--min-score', type=float, default=0.3, help='default: 0.3')


def run(args: Namespace) -> None:
    paths = find_images(args.images)
    model = load_detector(load_config(args.config, args.cfg_options), args.checkpoint)
    unreadable = save_detections(model, paths, args.out, args.min_score)
    print(f'Wrote {len(paths) - len(unreadable)} pictures and detections.json to {args.out}.')
    if unreadable:
        raise ValueError(f'{len(unreadable)} of {len(paths)} images could not be read, such as {unreadable[0]}.')
