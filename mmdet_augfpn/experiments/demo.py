"""From nothing to pictures of detections, on generated data."""

from pathlib import Path

from ..config import load_config, use_dataset
from ..config.fitting import hold_settings
from ..data.shapes import SIDE, write_shapes
from ..engine import train
from ..engine.best import best_hook
from ..engine.progress import progress_hooks
from ..files import new_folder
from ..trained import load_predictor, save_detections
from .runs import scores


def demo_folder(named: Path | None) -> Path:
    if named and named.exists() and any(named.iterdir()):
        raise FileExistsError(f'{named} is not empty. Name a new folder, or leave out -o.')
    return named or new_folder(Path('work_dirs', 'demo'))


def demo(out: Path, epochs: int, images: int) -> dict:
    """Trains the quick AugFPN recipe on shapes, draws its detections in `out`/pictures, and returns its scores."""
    write_shapes(out / 'data', train=images, val=max(images // 8, 1))
    options: dict = {'randomness.seed': 0, 'train_cfg.max_epochs': epochs, 'train_cfg.val_interval': epochs}
    for split, resize in dict(train=2, val=1, test=1).items():
        options[f'{split}_dataloader.dataset.pipeline.{resize}.scale'] = (SIDE, SIDE)
    recipe = hold_settings(load_config('faster_rcnn_augfpn_mobilenetv2_quick', options), [], options)
    cfg = use_dataset(recipe, out / 'data')
    with progress_hooks() as hooks:
        kept = best_hook(train(cfg, out, hooks=hooks))
    predictor = load_predictor(kept.path)
    save_detections(predictor, sorted((out / 'data' / 'images').glob('val_*'))[:12], out / 'pictures')
    return scores(kept.latest.metrics)
