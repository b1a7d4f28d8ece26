"""Train several configs under the same seeds and compare them. One FPN config is compared with its swap."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmengine import Config

from ..config import load_config
from ..config.dataset import source_to_follow
from ..engine import Checkpoint, read_checkpoint, take_device
from ..experiments.compare import compare
from ..experiments.contenders import like_against_like, with_its_swap
from ..trained.convert import fine_tuning_config
from .common import add_backbone, add_config, add_data, with_chosen_backbone
from .sizing import add_sizing, sized_on_data


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = '%(prog)s (CONFIG... | CONFIG CHECKPOINT) [options]'
    parser.epilog = 'With a checkpoint: does upgrading it help, against training its FPN on for just as long?'
    add_config(parser, nargs='+')
    add_data(parser)
    add_backbone(parser)
    parser.add_argument('--seeds', type=int, default=3, help='runs per config, with seeds 0, 1, ... (default: 3)')
    parser.add_argument('--out', type=Path, default=Path('work_dirs/compare'), help='default: work_dirs/compare')
    parser.add_argument('--min-boxes', type=int, default=0, help='score only classes with this many training boxes')
    parser.add_argument('--holdout', action='store_true', help='score on a fifth of the training set, for tuning')
    add_sizing(parser)
    parser.add_argument('--jobs', type=int, default=1, help='runs at a time (default: 1)')
    parser.add_argument('--as-is', action='store_true', help='let the sides differ in load_from and faster modules')


def run(args: Namespace) -> None:
    if args.seeds < 1 or args.jobs < 1:
        raise ValueError('--seeds and --jobs must be at least 1.')
    print(take_device())
    configs, start = _contenders(args)
    configs, notes = (configs, ['The configs were run as they are.']) if args.as_is else like_against_like(configs)
    configs = {name: _on_its_data(cfg, args, start) for name, cfg in configs.items()}
    print(compare(configs, args.seeds, args.out, args.jobs, notes, start))
    print(f'Wrote results.md, results.json and curves.png to {args.out}.')


def _contenders(args: Namespace) -> tuple[dict[str, Config], Checkpoint | None]:
    """The configs by name, and the checkpoint that they go on from."""
    stems = [Path(name).stem for name in args.config]
    is_checkpoint = [name.endswith(('.pth', '.pt')) or '://' in name for name in args.config]
    if is_checkpoint == [False, True]:
        if args.backbone:
            raise ValueError(f'{args.config[1]} has its backbone. Leave out --backbone, or the checkpoint.')
        start = read_checkpoint(args.config[1])
        return with_its_swap(stems[0], fine_tuning_config(args.config[0], start, args.cfg_options)), start
    if any(is_checkpoint):
        raise ValueError('A checkpoint follows the one FPN config that it belongs to: compare CONFIG CHECKPOINT.')
    names = stems if len(set(stems)) == len(stems) else args.config
    written = [with_chosen_backbone(source, args) for source in args.config]
    configs = {name: load_config(cfg, args.cfg_options) for name, cfg in zip(names, written)}
    return with_its_swap(*configs.popitem()) if len(configs) == 1 else configs, None


def _on_its_data(cfg: Config, args: Namespace, start: Checkpoint | None) -> Config:
    chosen = {key: value for key in ('min_boxes', 'holdout') if (value := vars(args)[key])}
    if chosen and not (args.data or source_to_follow(cfg)):
        raise ValueError('--holdout and --min-boxes go with --data DIR.')
    if start and args.holdout:
        raise ValueError(f'{start.name} has been trained on the images that --holdout would score on.')
    return sized_on_data(cfg, args, **chosen, **(dict(keep_model=True, **start.data_options) if start else {}))
