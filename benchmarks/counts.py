"""Counts what an AMP training step would ask of a GPU, on the tests' pretend one. These are counts, not times.

    python tests/devices/pretend.py benchmarks.counts [CONFIG...]

A launch is an operation other than a view or an allocation; on a real GPU some take several kernels. A wait is the
host blocking on the device. The weights are untrained, and the models are miniatures, which run the same operations.
"""

import io
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import mmdet_augfpn  # noqa: F401  # isort: skip  (first: under mmcv-lite, MMDetection does not import without it)
from devices.pretend import counts
from mmengine import Config
from mmengine.registry import init_default_scope
from tqdm import tqdm

from mmdet_augfpn.config import use_dataset
from mmdet_augfpn.engine import with_amp
from mmdet_augfpn.tables import markdown_table

from .miniature import miniature
from .scenes import write_scenes
from .workload import batches, training_step

BATCH_SIZES = (2, 8)
CONFIGS = {
    'Faster R-CNN, stock FPN': 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py',
    'Faster R-CNN, AugFPN': 'faster_rcnn_augfpn_r50',
    'Faster R-CNN, AugFPN, cross-grid RPN': 'faster_rcnn_augfpn_crossgrid_r50',
    'Mask R-CNN, stock FPN': 'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py',
    'Mask R-CNN, AugFPN': 'mask_rcnn_augfpn_r50',
    'Cascade R-CNN, stock FPN': 'mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py',
    'Cascade R-CNN, AugFPN': 'cascade_rcnn_augfpn_r50',
    'RetinaNet, stock FPN': 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py',
    'RetinaNet, AugFPN': 'retinanet_augfpn_r50',
    'YOLOv3 MobileNetV2, stock': 'mmdet::yolo/yolov3_mobilenetv2_8xb24-ms-416-300e_coco.py',
    'YOLO MobileNetV2, cross-grid': 'yolo_crossgrid_mobilenetv2',
}


def small_config(name: str, data: Path) -> Config:
    cfg = with_amp(miniature(use_dataset(name, data)))
    cfg.optim_wrapper.loss_scale = dict(init_scale=1.0)  # so that no step is skipped
    if cfg.optim_wrapper.optimizer.type in ('SGD', 'AdamW'):
        cfg.optim_wrapper.optimizer.foreach = True  # torch's choice on a real GPU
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
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        write_scenes(Path(folder), train=2 * max(BATCH_SIZES), val=1)
        configs = {f'`{name}`': name for name in sys.argv[1:]} or CONFIGS
        rows = [[label, *launches_and_waits(small_config(name, Path(folder)))] for label, name in tqdm(configs.items())]
    columns = [f'{what}, batch {size}' for size in BATCH_SIZES for what in ('Launches', 'Host waits')]
    print(markdown_table(['One AMP step: counts, not times', *columns], rows))


if __name__ == '__main__':
    main()
