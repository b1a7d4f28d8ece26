"""One training run whose result is kept, so that it is never repeated."""

import hashlib
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from ..config import load_config
from ..config.walking import sections
from ..engine import build_runner, resuming
from ..files import write_whole

METRICS = {'AP': 'mAP', 'AP50': 'mAP_50', 'APs': 'mAP_s', 'APm': 'mAP_m', 'APl': 'mAP_l'}


def run_key(cfg: Config) -> str:
    """Changes with the config, the prepared annotations (which hold a digest of their images) and `load_from`."""
    settings = cfg.to_dict()
    for _, section in sections(settings):
        for key in {'ann_file', 'load_from'} & section.keys():
            if Path(section[key] or '').is_file():
                section[key] = hashlib.sha256(Path(section[key]).read_bytes()).hexdigest()
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=repr).encode()).hexdigest()[:12]


def scores(metrics: dict) -> dict[str, float | None]:
    """In AP points, for boxes, or else masks. None where no object has that size; 0 if nothing was detected."""
    kind = 'bbox' if 'coco/bbox_mAP' in metrics else 'segm'
    values = {name: metrics.get(f'coco/{kind}_{key}', 0) for name, key in METRICS.items()}
    return {name: round(100 * value, 1) if value >= 0 else None for name, value in values.items()}


@contextmanager
def output_to(path: Path) -> Iterator[None]:
    """Sends what a run prints to a file, which stays open: MMEngine's loggers keep writing to it afterwards."""
    log = path.open('a', buffering=1, encoding='utf-8')
    with redirect_stdout(log), redirect_stderr(log):
        yield


class _Recorder(Hook):
    """Times the steps and keeps the validation scores in a file, which outlives an interruption."""

    def __init__(self, curve_file: Path) -> None:
        self.curve_file, self.seconds = curve_file, list[float]()
        self.curve: dict[str, dict] = json.loads(curve_file.read_text()) if curve_file.exists() else {}

    def before_train_iter(self, *args: Any, **kwargs: Any) -> None:
        self.start = time.perf_counter()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        outputs['loss'].item()  # waits for the device
        self.seconds.append(time.perf_counter() - self.start)

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        epoch = round(runner.iter / len(runner.train_dataloader), 2)
        self.curve[str(runner.iter)] = dict(epoch=epoch, **scores(metrics or {}))
        write_whole(self.curve_file, json.dumps(self.curve))


def run_once(settings: dict, folder: Path, threads: int | None = None) -> dict:
    """Trains in `folder`, or goes on from its last checkpoint, or returns the result that is there."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / 'lock'):
        if not (folder / 'result.json').exists():
            if threads:
                torch.set_num_threads(threads)
            with output_to(folder / 'console.log'):
                write_whole(folder / 'result.json', json.dumps(_train(Config(settings), folder)))
    return json.loads((folder / 'result.json').read_text())


def _train(cfg: Config, folder: Path) -> dict:
    cfg = load_config(cfg, {'work_dir': str(folder), 'experiment_name': folder.name})
    import_modules_from_strings(**cfg.custom_imports)  # a worker process has not read the config's file
    if cfg.get('visualizer'):
        cfg.visualizer.name = folder.name  # MMEngine would hand back the previous run's
    runner, recorder = build_runner(resuming(cfg), 'train'), _Recorder(folder / 'curve.json')
    runner.register_hook(recorder, 'HIGHEST')
    try:
        runner.train()
    except FloatingPointError as error:
        raise FloatingPointError(f'In the run {folder}: {error}') from None
    if str(runner.iter) not in recorder.curve:
        runner.val()
    return dict(
        scores={name: recorder.curve[str(runner.iter)][name] for name in METRICS},
        curve=list(recorder.curve.values()),
        step_seconds=statistics.median(recorder.seconds) if recorder.seconds else None,
        parameters=sum(p.numel() for name, p in runner.model.named_parameters() if 'aux_' not in name),
    )
