"""Score a checkpoint on the validation data."""

from argparse import ArgumentParser, Namespace

from mmdet.engine.hooks.utils import trigger_visualization_hook
from mmdet.evaluation import DumpDetResults

from ..engine import build_runner, with_tta
from ..trained import classes_of, load_whole, read_checkpoint
from .common import add_config, add_run, run_config


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint')
    add_run(parser)
    parser.add_argument('--out', help='dump the predictions to this .pkl file')
    parser.add_argument('--show', action='store_true', help='show the detections')
    parser.add_argument('--show-dir', help='save pictures of the detections here, inside the work dir')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds that each picture is shown')
    parser.add_argument('--tta', action='store_true', help='test-time augmentation')


def run(args: Namespace) -> None:
    checkpoint = read_checkpoint(args.checkpoint)
    cfg = run_config(args, classes=classes_of(checkpoint))
    cfg.load_from = args.checkpoint
    if args.show or args.show_dir:
        cfg = trigger_visualization_hook(cfg, args)
    runner = build_runner(with_tta(cfg) if args.tta else cfg, 'test')
    model = runner.model
    while hasattr(model, 'module'):  # inside the wrappers for ranks and for augmentation
        model = model.module
    load_whole(model, checkpoint)
    if args.out:
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=args.out))
    runner.test()
