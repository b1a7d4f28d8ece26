"""Draw which pyramid levels each detection uses, or which cells and anchors each labelled object activates."""

from argparse import ArgumentParser, Namespace

from ..engine import device, results_folder, take_device
from ..trained import build_detector, find_images
from ..trained.explain import explain, labelled_images
from .common import add_checkpoint, add_data, add_out, open_checkpoint, with_data


def add_arguments(parser: ArgumentParser) -> None:
    add_checkpoint(parser, images='(IMAGES... | --data DIR)')
    add_data(parser)
    add_out(parser, 'explain')
    parser.add_argument(
        '--pictures', type=int, default=8, help='images to draw; all count for the mean gates (default: 8)'
    )
    parser.add_argument('--min-score', type=float, default=0.5, help='default: 0.5')


def run(args: Namespace) -> None:
    print(take_device())
    cfg, checkpoint = open_checkpoint(args)
    if bool(args.images) == bool(args.data):
        raise ValueError('Give either images or --data DIR.')
    if args.data:
        cfg = with_data(cfg, args, scoring_only=True, keep_model=True, trained_images='')  # nothing is scored
    images = labelled_images(cfg) if args.data else dict.fromkeys(find_images(args.images))
    model = build_detector(cfg, checkpoint).to(device())
    with results_folder(args.out, 'explain') as results:
        written = explain(model, images, results.scratch, args.pictures, args.min_score)
    print(f'Wrote {len(written)} pictures to {results.folder}.')
