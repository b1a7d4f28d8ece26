"""Write a model for inference: one ONNX file, or a checkpoint without auxiliary heads and optimiser state."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmengine import Config

from ..data.stored import refuse_missing_folder
from ..engine import Checkpoint
from ..report import figures_line
from ..trained import export
from ..trained.onnx import export_int8, export_onnx, is_onnx_name
from .common import add_checkpoint, add_data, data_options, open_checkpoint, with_named_options


def add_arguments(parser: ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument(
        '-o', '--out', type=Path, help='NAME.onnx or NAME.pth (default: NAME_exported.pth beside the checkpoint)'
    )
    parser.add_argument(
        '--int8', action='store_true', help='quantise the ONNX file on the training images of --data; print both APs'
    )
    add_data(parser)


def run(args: Namespace) -> None:
    if not args.int8 and (args.data or data_options(args)):
        raise ValueError('export reads data only for --int8.')
    if args.int8 and not is_onnx_name(args.out):
        raise ValueError('--int8 writes an ONNX file. Name it with -o NAME.onnx.')
    cfg, checkpoint = open_checkpoint(args)
    source = Path(checkpoint.name)
    beside = Path() if '://' in checkpoint.name else source.parent
    out = args.out or beside / f'{source.stem}_exported{source.suffix}'
    if args.int8:
        _quantise(cfg, checkpoint, args)
    elif is_onnx_name(out):
        if agreed := export_onnx(cfg, checkpoint, out):
            print(f'Checked on generated pictures: ONNX Runtime agrees with PyTorch on {agreed} detections.')
        else:
            print('The file runs, but could not be compared: in generated pictures the model scores all boxes alike.')
    else:
        export(cfg, checkpoint, out)
    print(f'Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).')


def _quantise(cfg: Config, checkpoint: Checkpoint, args: Namespace) -> None:
    source = with_named_options(dict(root=args.data) if args.data else checkpoint.data_source, args)
    if 'root' not in source:
        raise ValueError('--int8 needs --data DIR: it calibrates on the training images, and scores on the others.')
    if not args.data:
        refuse_missing_folder(source)
    scores = export_int8(cfg, checkpoint, args.out, source.pop('root'), source)
    for precision, figures in scores._asdict().items():
        print(f'{precision:8} {figures_line(figures, brief=True)}')
