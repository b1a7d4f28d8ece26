"""The arguments that size a run, for `train` and `compare`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from mmengine import Config

from ..config.fitting import hold_settings
from ..config.input_size import with_image_size
from ..config.length import counts_epochs, with_batch_size
from ..engine.cpu import warn_if_amp_is_emulated
from ..engine.devices import device, with_amp, without_amp
from ..engine.length import with_epochs
from ..engine.time_limit import with_minutes
from .common import with_data


def add_sizing(parser: ArgumentParser) -> None:
    length = parser.add_mutually_exclusive_group()
    length.add_argument('--epochs', type=int, metavar='N', help='passes over the data; the schedule follows')
    length.add_argument('--minutes', type=float, metavar='M', help='fit the whole schedule into this time')
    parser.add_argument('--imgsz', type=int, metavar='PIXELS', help='the longer side of the images, in all pipelines')
    parser.add_argument('--batch-size', type=int, metavar='N', help='images a step, on each GPU; the rate follows')
    precision = parser.add_mutually_exclusive_group()
    precision.add_argument('--amp', action='store_true', help='mixed precision: float16 on a GPU, bfloat16 on the CPU')
    precision.add_argument(
        '--no-amp', action='store_true', help='float32, also where the config would choose otherwise'
    )


def sized_on_data(cfg: Config, args: Namespace, **data_options: Any) -> Config:
    """`cfg` on the data and at the size that `args` name. A recipe fits itself only where they say nothing."""
    options = list(args.cfg_options or {})
    if args.imgsz is not None:
        cfg = hold_settings(with_image_size(cfg, args.imgsz), ['input_size'])
    if args.batch_size is not None:
        cfg = with_batch_size(cfg, args.batch_size, options)
    if args.epochs is not None and counts_epochs(cfg):
        cfg = hold_settings(with_epochs(cfg, args.epochs, options), ['epochs'])
    if args.minutes is not None:
        cfg = with_minutes(cfg, args.minutes)
    cfg = with_data(hold_settings(cfg, [], options), args, **data_options)
    if args.epochs is not None and not counts_epochs(cfg):  # only the data tells how many steps that is
        cfg = with_epochs(cfg, args.epochs, options)
    if args.amp:
        warn_if_amp_is_emulated(device())
        return with_amp(cfg)
    return without_amp(cfg) if args.no_amp else cfg


def keys_set(args: Namespace) -> list[str]:
    """The config's keys that the command line has set."""
    is_length_set = args.epochs is not None or args.minutes is not None
    length = ['train_cfg.max_epochs', 'train_cfg.max_iters', 'train_cfg.minutes'] if is_length_set else []
    return [*(args.cfg_options or {}), *length]
