"""Draw which pyramid levels each detection uses, or which cells and anchors each labelled object activates."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..config import load_config
from ..trained import find_images, load_detector
from ..trained.explain import explain, labelled_images
from .common import add_config, add_data, with_data


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint')
    parser.add_argument('images', nargs='*', help='files or folders; or pass --data for its validation images')
    add_data(parser)
    parser.add_argument('-o', '--out', type=Path, default=Path('work_dirs/explain'), help='default: work_dirs/explain')
    parser.add_argument(
        '--pictures', type=int, default=8, help='images to draw; all count for the mean gates (default: 8)'
    )
    parser.add_argument('--min-score', type=float, default=0.5, help='default: 0.5')


def run(args: Namespace) -> None:
    if bool(args.images) == bool(args.data):
        raise ValueError('Give either images or --data DIR.')
    cfg = with_data(load_config(args.config, args.cfg_options), args)
    images = labelled_images(cfg) if args.data else dict.fromkeys(find_images(args.images))
    written = explain(load_detector(cfg, args.checkpoint), images, args.out, args.pictures, args.min_score)
    print(f'Wrote {len(written)} pictures to {args.out}.')
