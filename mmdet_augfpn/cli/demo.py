"""Generate a small data set, train AugFPN on it, and draw the detections."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..experiments.demo import demo


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('-o', '--out', type=Path, default=Path('work_dirs/demo'), help='default: work_dirs/demo')
    parser.add_argument('--epochs', type=int, default=4, help='default: 4')
    parser.add_argument('--images', type=int, default=400, help='training images (default: 400)')


def run(args: Namespace) -> None:
    scores = demo(args.out, args.epochs, args.images)
    print(f'AP {scores["AP"]}, AP50 {scores["AP50"]} on images it has not seen. Look at {args.out / "pictures"}.')
