"""An epoch through the `train` command."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mmengine import Config

from mmdet_augfpn.config import load_config
from mmdet_augfpn.tables import markdown_table

from .timing import against_first, number

LAST_LINE_OF_START_UP = 'Checkpoints will be saved'


def run(configs: dict[str, Config], batch_size: int, images: int | None) -> str:
    """Wall-clock time, with data loading, logging and the checkpoint, without validation."""
    options = {
        'train_cfg.max_epochs': 1,
        'train_dataloader.batch_size': batch_size,
        'train_dataloader.dataset.indices': images,
        **dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator']),
    }
    start_ups, totals = {}, {}
    for name, cfg in configs.items():
        with tempfile.TemporaryDirectory() as folder:
            start_ups[name], totals[name] = _train(load_config(cfg, options), Path(folder))
    rows = [[name, number(start_ups[name]), *against_first(totals, name)] for name in configs]
    return markdown_table([f'One epoch, batch {batch_size}', 'Start-up, s', 'Whole command, s', 'Speed'], rows)


def _train(cfg: Config, folder: Path) -> tuple[float, float]:
    """Seconds until the first step, and until the end."""
    config, work_dir = str(folder / 'epoch.py'), str(folder / 'run')
    cfg.dump(config)
    command = [sys.executable, '-u', '-m', 'mmdet_augfpn', 'train', config, '--work-dir', work_dir, '--verbose']
    start, start_up = time.perf_counter(), float('nan')
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            if LAST_LINE_OF_START_UP in line:
                start_up = time.perf_counter() - start
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return start_up, time.perf_counter() - start
