"""Find objects in images and videos; save annotated copies and JSON."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from ..engine import device, results_folder, take_device
from ..trained import build_detector, find_images_and_videos, save_detections
from ..trained.predictor import DEFAULT_MIN_SCORE, ModelPredictor, Predictor
from .common import add_checkpoint, add_out, open_checkpoint, open_onnx


def add_arguments(parser: ArgumentParser) -> None:
    add_checkpoint(parser, images='IMAGES_AND_VIDEOS...')
    add_out(parser, 'detect')
    parser.add_argument(
        '--min-score', type=score, help=f"default: the checkpoint's threshold of best F1, or else {DEFAULT_MIN_SCORE}"
    )
    parser.add_argument('--amp', action='store_true', help='float16 on a GPU, bfloat16 on the CPU')


def score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f'scores run from 0 to 1, and {text} is not among them')
    return float(text)


def run(args: Namespace) -> None:
    predictor = open_onnx(args, 'amp') or _open_model(args)
    if not args.images:
        raise ValueError('Name the images and videos, or their folders, after the checkpoint.')
    paths = find_images_and_videos(args.images)
    min_score = predictor.min_score if args.min_score is None else args.min_score
    with results_folder(args.out, 'detect') as results:
        failures = save_detections(predictor, paths, results.scratch, min_score)
    print(
        f'Wrote {len(paths) - len(failures)} annotated files and detections.json to {results.folder}, '
        f'with the scores from {min_score:.3g} up (--min-score).'
    )
    if failures:
        path, cause = failures[0]
        raise ValueError(f'{len(failures)} of {len(paths)} files failed, such as {path}: {cause}')


def _open_model(args: Namespace) -> Predictor:
    print(take_device())
    cfg, checkpoint = open_checkpoint(args)
    return ModelPredictor(build_detector(cfg, checkpoint).to(device()), checkpoint.min_score, args.amp)
