"""From nothing to pictures of detections, on generated data."""

from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from ..config import load_config, use_dataset
from ..data.shapes import SIDE, write_shapes
from ..engine import train
from ..files import new_folder
from ..trained import load_predictor, save_detections
from .runs import output_to, scores


class _Progress(Hook):
    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.bar.total = runner.max_iters
        self.bar.set_postfix(loss=f'{outputs["loss"]:.2f}', refresh=False)
        self.bar.update()


def demo_folder(named: Path | None) -> Path:
    if named and named.exists() and any(named.iterdir()):
        raise FileExistsError(f'{named} is not empty. Name a new folder, or leave out -o.')
    return named or new_folder(Path('work_dirs', 'demo'))


def demo(out: Path, epochs: int, images: int) -> dict:
    """Trains the quick AugFPN recipe on shapes, draws its detections in `out`/pictures, and returns its scores."""
    write_shapes(out / 'data', train=images, val=max(images // 8, 1))
    options = {'randomness.seed': 0, 'train_cfg': dict(max_epochs=epochs, val_interval=epochs)}
    for split, resize in dict(train=2, val=1, test=1).items():
        options[f'{split}_dataloader.dataset.pipeline.{resize}.scale'] = (SIDE, SIDE)
    cfg = use_dataset(load_config('faster_rcnn_augfpn_mobilenetv2_quick', options), out / 'data')
    with tqdm(desc='Training', unit='step') as bar, output_to(out / 'console.log'):
        runner = train(cfg, out, hooks=[_Progress(bar)])
    predictor = load_predictor(out / f'epoch_{epochs}.pth')
    save_detections(predictor, sorted((out / 'data' / 'images').glob('val_*'))[:12], out / 'pictures', min_score=0.5)
    return scores({name.removeprefix('val/'): log.current() for name, log in runner.message_hub.log_scalars.items()})
