"""Score a checkpoint or an ONNX file on the validation data."""

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmdet.engine.hooks.utils import trigger_visualization_hook
from mmengine.dist import is_main_process

from ..data import DataOptions, prepare
from ..engine.progress import progress_hooks
from ..files import new_folder
from ..report import summary
from ..scoring import Scores
from ..trained import score
from ..trained.onnx import OnnxPredictor
from ..trained.scoring import score_predictor
from .common import add_checkpoint, add_run, begin_run, data_options, open_checkpoint, open_onnx, with_data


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
    if file := open_onnx(args, 'augfpn', 'launcher', 'out', 'show', 'show_dir', 'tta', 'amp'):
        scores, report = _score_onnx(file, args)
    else:
        scores, report = _score_checkpoint(args)
    if is_main_process():
        print(f'\n{summary(scores)}\nThe report is {report}.')


def _score_onnx(file: OnnxPredictor, args: Namespace) -> tuple[Scores, Path]:
    if not args.data:
        raise ValueError(f'{file.path} names no folder of this machine. Say where the data is, with --data DIR.')
    data = prepare(args.data, DataOptions(**file.as_trained | data_options(args), scoring_only=True), file.loading)
    print(data.summary)
    report = new_folder(Path(args.work_dir or 'work_dirs/test', time.strftime('%Y%m%d_%H%M%S'))) / 'report.html'
    return score_predictor(file, data, file.scores_masks(data), report, file.path.name), report


def _score_checkpoint(args: Namespace) -> tuple[Scores, Path]:
    begin_run(args)
    cfg, checkpoint = open_checkpoint(args, swap=args.augfpn, needs_data=not args.data)
    cfg = with_data(cfg, args, scoring_only=True, keep_model=checkpoint.config is not None, **checkpoint.data_options)
    cfg.launcher, cfg.work_dir = args.launcher, args.work_dir or cfg.get('work_dir') or 'work_dirs/test'
    if args.show or args.show_dir:
        cfg.setdefault('default_hooks', {}).setdefault('visualization', dict(type='DetVisualizationHook'))
        cfg = trigger_visualization_hook(cfg, args)
    with progress_hooks() as hooks:
        return score(cfg, checkpoint, tta=args.tta, amp=args.amp, predictions=args.out, hooks=hooks)
