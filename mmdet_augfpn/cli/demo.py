"""Generate a small data set, train AugFPN on it, and draw the detections."""

from argparse import ArgumentParser, Namespace

from ..engine import take_device
from ..experiments.demo import demo, demo_folder
from .common import add_out


def add_arguments(parser: ArgumentParser) -> None:
    add_out(parser, 'demo')
    parser.add_argument('--epochs', type=int, default=4, help='default: 4')
    parser.add_argument('--images', type=int, default=400, help='training images (default: 400)')


def run(args: Namespace) -> None:
    if args.epochs < 1 or args.images < 1:
        raise ValueError('--epochs and --images must be at least 1.')
    print(take_device())
    out = demo_folder(args.out)
    scores = demo(out, args.epochs, args.images)
    print(f'AP {scores["AP"]}, AP50 {scores["AP50"]} on images it has not seen.')
    print(f'Look at {out / "pictures"} and {out / "report.html"}.')
