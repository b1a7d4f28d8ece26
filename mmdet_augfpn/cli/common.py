"""Arguments that several commands share."""

import os
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mmengine import Config, DictAction

from ..config import PARTS, config_path, load_config, use_dataset, with_backbone
from ..config.dataset import source_to_follow
from ..config.inference_settings import changed_test_settings
from ..data.formats import FORMATS
from ..engine import Checkpoint, read_checkpoint, take_device
from ..trained import config_for
from ..trained.onnx import OnnxPredictor, is_onnx_name

CONFIG_HELP = 'a path, the name of a zoo config, or mmdet::FOLDER/NAME.py'


def add_config(parser: ArgumentParser, nargs: Any = None) -> None:
    parser.add_argument('config', nargs=nargs, help=CONFIG_HELP)
    _add_options(parser)


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--cfg-options', nargs='+', action=DictAction, metavar='KEY=VALUE', help='override config values'
    )


def add_checkpoint(parser: ArgumentParser, images: str = '') -> None:
    """[CONFIG] CHECKPOINT and, given their usage, `images`. Only a look at the first path tells them apart."""
    parser.usage = f'%(prog)s [CONFIG] CHECKPOINT {images}'.strip() + ' [options]'
    about = 'the checkpoint carries its model; put CONFIG before it only if the model needs modules of your own'
    parser.add_argument(
        'paths', nargs='+', metavar='PATH', help=f'{about}. Images: files or folders' if images else about
    )
    parser.set_defaults(takes_images=bool(images))
    _add_options(parser)


def open_checkpoint(args: Namespace, **how: bool) -> tuple[Config, Checkpoint]:
    """What `add_checkpoint` describes. Also sets `args.config` and `args.images`."""
    args.config, rest = (args.paths[0], args.paths[1:]) if _is_config(args.paths) else (None, args.paths)
    if not rest:
        raise ValueError(f'{args.config} is a config. Name a checkpoint too.')
    args.images = rest[1:]
    if args.images and not args.takes_images:
        raise ValueError(f'Expected [CONFIG] CHECKPOINT, but {args.images[0]} follows the checkpoint {rest[0]}.')
    if is_onnx_name(rest[0]):
        raise ValueError(f'{rest[0]} is an ONNX file. Only `test` and `detect` take one, and with no CONFIG.')
    checkpoint = read_checkpoint(rest[0])
    cfg = config_for(checkpoint, args.config, args.cfg_options, **how)
    if checkpoint.config and (changed := changed_test_settings(cfg, checkpoint.config)):
        print(f"In place of the checkpoint's test settings: {', '.join(changed)}.")
    return cfg, checkpoint


def open_onnx(args: Namespace, *options_of_checkpoints: str) -> OnnxPredictor | None:
    """The ONNX file that stands in the checkpoint's place, if one does. Then it also sets `args.images`."""
    path, *rest = args.paths
    if not is_onnx_name(path):
        return None
    for name in ('cfg_options', *options_of_checkpoints):
        if getattr(args, name) not in (None, False, 'none'):
            raise ValueError(f'--{name.replace("_", "-")} works with a checkpoint, and not with an ONNX file.')
    if rest and not args.takes_images:
        raise ValueError(f'Expected one ONNX file, but {rest[0]} follows {path}.')
    args.images = rest
    print('Running on the CPU, in ONNX Runtime.')
    return OnnxPredictor(path)


def _is_config(paths: list[str]) -> bool:
    first, *rest = paths
    if os.path.isfile(first) or '://' in first:
        return first.endswith(('.py', '.json', '.yaml', '.yml'))
    if first.endswith(('.pth', '.pt', '.onnx')):  # a checkpoint that is not there
        return False
    if os.path.isdir(first) and not any(path.endswith(('.pth', '.pt')) for path in rest):
        raise ValueError(f'{first} is a folder. Name one of the checkpoints in it.')
    return bool(config_path(first))


def add_out(parser: ArgumentParser, default: str) -> None:
    parser.add_argument('-o', '--out', type=Path, help=f'default: work_dirs/{default}, numbered if that is taken')


def add_data(parser: ArgumentParser, required: bool = False) -> None:
    parser.add_argument('--data', metavar='DIR', required=required, help='a folder of labelled images, or a YOLO YAML')
    parser.add_argument('--format', choices=FORMATS, help='which labels to read, if the folder has several kinds')
    parser.add_argument('--train-ann', metavar='FILE', help='the training annotations, if not found by name')
    parser.add_argument('--val-ann', metavar='FILE', help='the annotations to score on, if not found by name')
    parser.add_argument(
        '--classes', nargs='+', action='extend', metavar='NAME', help='only these classes; the others are background'
    )


def add_backbone(parser: ArgumentParser) -> None:
    parser.add_argument('--backbone', metavar='timm/NAME', help="one of timm's pretrained models, for the config's")


def with_chosen_backbone(config: Config | str, args: Namespace) -> Config:
    """Before --cfg-options, so that those can set the new backbone's keys."""
    return with_backbone(config, args.backbone) if args.backbone else load_config(config)


def add_parts(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--parts',
        nargs='+',
        choices=PARTS,
        default=PARTS,
        help='Residual Feature Augmentation, Soft RoI Selection, Consistent Supervision, faster modules (default: all)',
    )


def add_run(parser: ArgumentParser, work_dir_help: str) -> None:
    add_data(parser)
    parser.add_argument('--augfpn', action='store_true', help="swap AugFPN in for the config's FPN")
    parser.add_argument('--work-dir', help=work_dir_help)
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    parser.add_argument('--local_rank', '--local-rank', type=int, default=0, help='set by the launcher')


def begin_run(args: Namespace) -> None:
    """Older launchers give a process its rank only as an argument."""
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    print(take_device(), flush=True)


def data_options(args: Namespace) -> dict:
    """Those of `add_data`'s options, beside --data itself, that were given."""
    return {key: value for key in ('train_ann', 'val_ann', 'format', 'classes') if (value := vars(args).get(key))}


def with_named_options(source: dict, args: Namespace, **options: Any) -> dict:
    """The arguments of `use_dataset`: those of `source`, then the `options`, then `data_options`."""
    named, outdated = data_options(args), set[str]()
    if 'format' in named and named['format'] != source.get('format', 'coco'):
        outdated |= {'train_ann', 'val_ann', 'yaml'}
    if 'classes' in named:
        outdated.add('model_classes')
    return {key: value for key, value in source.items() if key not in outdated} | options | named


def with_data(cfg: Config, args: Namespace, **options: Any) -> Config:
    """`cfg` on the data of --data, or on the data that it came from, as that is today."""
    source = dict(root=args.data) if args.data else source_to_follow(cfg)
    if source is None:
        if data_options(args):
            raise ValueError(
                '--train-ann, --val-ann, --format and --classes go with --data DIR, which says where the images are.'
            )
        return cfg
    limits = {key: value for key, value in (args.cfg_options or {}).items() if re.search('test_cfg|rpn_proposal', key)}
    on_data = use_dataset(cfg, **with_named_options(source, args, **options))
    return load_config(on_data, limits)  # the user's, even on crowded images
