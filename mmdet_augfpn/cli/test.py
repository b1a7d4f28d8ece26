"""Score a checkpoint on the validation data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmdet.engine.hooks.utils import trigger_visualization_hook
from mmengine.dist import is_main_process

from ..engine.progress import progress_hooks
from ..report import summary
from ..trained import score
from .common import add_checkpoint, add_run, begin_run, open_checkpoint, with_data


def add_arguments(parser: ArgumentParser) -> None:
    add_checkpoint(parser)
    add_run(parser, "the log and the report go to a new folder in this one (default: the config's, or work_dirs/test)")
    parser.add_argument('--out', type=Path, help='dump the predictions to this new .pkl file')
    parser.add_argument('--show', action='store_true', help='show the detections')
    parser.add_argument('--show-dir', help="save pictures of the detections here, inside the log's folder")
    parser.add_argument('--wait-time', type=float, default=2, help='seconds that each picture is shown')
    parser.add_argument('--tta', action='store_true', help='test-time augmentation')
    parser.add_argument('--amp', action='store_true', help='float16 on a GPU, bfloat16 on the CPU')


def run(args: Namespace) -> None:
    begin_run(args)
    cfg, checkpoint = open_checkpoint(args, swap=args.augfpn, needs_data=not args.data)
    cfg = with_data(cfg, args, scoring_only=True, keep_model=checkpoint.config is not None, **checkpoint.data_options)
    cfg.launcher, cfg.work_dir = args.launcher, args.work_dir or cfg.get('work_dir') or 'work_dirs/test'
    if args.show or args.show_dir:
        cfg.setdefault('default_hooks', {}).setdefault('visualization', dict(type='DetVisualizationHook'))
        cfg = trigger_visualization_hook(cfg, args)
    with progress_hooks() as hooks:
        scores, report = score(cfg, checkpoint, tta=args.tta, amp=args.amp, predictions=args.out, hooks=hooks)
    if is_main_process():
        print(f'\n{summary(scores)}\nThe report is {report}.')
