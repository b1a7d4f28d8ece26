"""Train a detector."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmengine import Config

from ..config import load_config, swap_with_report
from ..config.earlier_recipes import has_earlier_recipe, on_the_recipe_of
from ..engine import Checkpoint, device, train
from ..engine.ending import ending
from ..engine.progress import progress_hooks
from ..engine.starting import config_of_the_run, fitted_as_its_start, starting_checkpoint
from ..engine.training import Origin
from .common import add_backbone, add_config, add_run, begin_run, with_chosen_backbone
from .sizing import add_sizing, keys_set, sized_on_data

RECIPES = dict(cpu='faster_rcnn_augfpn_mobilenetv2_quick', cuda='faster_rcnn_fpn_r50_quick')
"""On a CPU, the best in equal time (docs/results.md). For a GPU, the only one that has been trained."""


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser, nargs='?')
    parser.epilog = f'Without CONFIG: {RECIPES["cuda"]} on a GPU, and {RECIPES["cpu"]} on a CPU.'
    add_run(parser, 'for logs and checkpoints (default: work_dirs/CONFIG, numbered if that is taken)')
    add_sizing(parser)
    add_backbone(parser)
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate to the batch size')
    parser.add_argument(
        '--resume', nargs='?', const=True, default=False, help="from this checkpoint, or this run's latest"
    )


def run(args: Namespace) -> None:
    begin_run(args)
    options = args.cfg_options or {}
    if args.resume == 'auto':  # as MMDetection's script spells it
        args.resume = True
    work_dir = args.work_dir or options.get('work_dir')
    as_written, cfg = _configs(args, work_dir)
    with progress_hooks() as hooks:
        runner = train(
            cfg,
            work_dir=work_dir,
            resume=args.resume,
            scale_lr=args.auto_scale_lr or bool(options.get('auto_scale_lr.enable')),
            origin=Origin(as_written, keys_set(args)),
            hooks=hooks,
        )
    if runner.rank == 0:
        print(ending(runner))


def _configs(args: Namespace, work_dir: str | None) -> tuple[Config, Config]:
    """As it was written, and with the options and the data."""
    options = args.cfg_options or {}
    as_written, start = _as_written(args, work_dir)
    cfg = load_config(as_written, options)
    if args.augfpn:
        cfg, report = swap_with_report(cfg)
        print(*report.lines, sep='\n')
        cfg.work_dir, cfg.resume = _folder_of_a_swap(cfg), options.get('resume', False)
    cfg.launcher = args.launcher
    if start and start.name == cfg.get('load_from'):  # a resumed run gets the same from its own checkpoint
        return as_written, fitted_as_its_start(sized_on_data(cfg, args, **start.images_seen), start)
    return as_written, sized_on_data(cfg, args)


def _folder_of_a_swap(cfg: Config) -> str:
    return f'work_dirs/{Path(cfg.filename).stem}_augfpn'


def _as_written(args: Namespace, work_dir: str | None) -> tuple[Config, Checkpoint | None]:
    """The config before the options, and the checkpoint that the run starts from."""
    if args.config and not args.data and _looks_like_data(Path(args.config)):
        raise ValueError(f'{args.config} is no config. If it is your data, put --data before it.')
    cfg = load_config(args.config or config_of_the_run(work_dir, args.resume) or _default_recipe(args))
    folder = dict(work_dir=_folder_of_a_swap(cfg)) if args.augfpn else {}
    start = starting_checkpoint(cfg, folder | (args.cfg_options or {}), work_dir, args.resume, args.data)
    if start and cfg.get('earlier_recipe') and has_earlier_recipe(start.config):
        print(f'{start.name} was trained under an earlier form of this recipe, which this run keeps.', flush=True)
        cfg = on_the_recipe_of(cfg, start.config)
    return with_chosen_backbone(cfg, args), start


def _looks_like_data(path: Path) -> bool:
    return path.is_dir() or (path.suffix in ('.yaml', '.yml') and 'names' in load_config(path))


def _default_recipe(args: Namespace) -> str:
    if not args.data:
        raise ValueError('Name your labelled folder with --data DIR, or a CONFIG that has its own data.')
    recipe = RECIPES.get(device(), RECIPES['cuda'])
    print(f'The config is {recipe}, the small-data recipe for this device.', flush=True)
    return recipe
