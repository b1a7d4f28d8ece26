"""Counts what an AMP training step would ask of a GPU, on the tests' pretend one. These are counts, not times.

    python tests/devices/pretend.py benchmarks.counts [CONFIG...]

A launch is an operation other than a view or an allocation; on a real GPU some take several kernels. A wait is the
host blocking on the device. The weights are untrained, and the images small; a config still takes about a minute.
"""

import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import mmdet_augfpn  # noqa: F401  # isort: skip  (first: under mmcv-lite, MMDetection does not import without it)
from devices.pretend import counts
from mmengine import Config
from mmengine.registry import init_default_scope

from mmdet_augfpn.config import use_dataset
from mmdet_augfpn.config.walking import sections
from mmdet_augfpn.engine import with_amp
from mmdet_augfpn.tables import markdown_table

from .scenes import write_scenes
from .workload import batches, training_step

BATCH_SIZES, IMAGE_SIZE = (2, 8), (128, 96)
CONFIGS = [
    'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py',
    'faster_rcnn_augfpn_r50',
    'faster_rcnn_augfpn_crossgrid_r50',
    'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py',
    'mask_rcnn_augfpn_r50',
    'mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py',
    'cascade_rcnn_augfpn_r50',
    'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py',
    'retinanet_augfpn_r50',
    'yolo_crossgrid_mobilenetv2',
]


def small_config(name: str, data: Path) -> Config:
    cfg = with_amp(use_dataset(name, data))
    cfg.model.backbone.init_cfg = None
    cfg.optim_wrapper.loss_scale = dict(init_scale=1.0)  # so that no step is skipped
    cfg.optim_wrapper.optimizer.foreach = True  # torch's choice on a real GPU
    for _, step in sections(cfg.train_dataloader):
        if step.get('type') == 'Resize':
            step['scale'] = IMAGE_SIZE
    return cfg


def launches_and_waits(cfg: Config) -> list[str]:
    """For each batch size, of the second step on a batch: the first also fills caches."""
    step, cells = training_step(cfg, None), []
    for size in BATCH_SIZES:
        (batch,) = batches(cfg, 'train', size, 1)
        step(batch)
        counts.clear()
        step(batch)
        cells += [f'{counts["launches"]:,}', f'{counts["waits"]:,}']
    return cells


def main() -> None:
    warnings.simplefilter('ignore')
    init_default_scope('mmdet')
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        write_scenes(Path(folder), train=2 * max(BATCH_SIZES), val=1)
        names = sys.argv[1:] or CONFIGS
        rows = [[f'`{name}`', *launches_and_waits(small_config(name, Path(folder)))] for name in names]
    columns = [f'{what}, batch {size}' for size in BATCH_SIZES for what in ('Launches', 'Host waits')]
    print(markdown_table(['Counts in one AMP step', *columns], rows))


if __name__ == '__main__':
    main()
