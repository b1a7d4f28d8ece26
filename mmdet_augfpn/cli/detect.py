"""Find objects in images; save pictures and JSON."""

from argparse import ArgumentParser, Namespace

from ..engine import device, results_folder, take_device
from ..trained import build_detector, find_images, save_detections
from .common import add_checkpoint, add_out, open_checkpoint


def add_arguments(parser: ArgumentParser) -> None:
    add_checkpoint(parser, images='IMAGES...')
    add_out(parser, 'detect')
    parser.add_argument('--min-score', type=float, default=0.3, help='default: 0.3')


def run(args: Namespace) -> None:
    print(take_device())
    cfg, checkpoint = open_checkpoint(args)
    if not args.images:
        raise ValueError('Name the images, or their folders, after the checkpoint.')
    paths = find_images(args.images)
    model = build_detector(cfg, checkpoint).to(device())
    with results_folder(args.out, 'detect') as results:
        failures = save_detections(model, paths, results.scratch, args.min_score)
    print(f'Wrote {len(paths) - len(failures)} pictures and detections.json to {results.folder}.')
    if failures:
        path, cause = failures[0]
        raise ValueError(f'{len(failures)} of {len(paths)} images failed, such as {path}: {cause}')
