"""Training runs whose results are kept, so that none is repeated."""

import json
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from multiprocessing import active_children, get_context
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from ..config import load_config
from ..engine import Checkpoint, take_device, train
from ..files import write_whole
from ..models import is_auxiliary
from ..trained import score

METRICS = {'AP': 'mAP', 'AP50': 'mAP_50', 'APs': 'mAP_s', 'APm': 'mAP_m', 'APl': 'mAP_l'}
_VOC_NAMES = {'mAP': 'mAP', 'mAP_50': 'AP50'}


def scores(metrics: dict) -> dict[str, float | None]:
    """In AP points, for boxes, or else masks. None where no object has that size; 0 if nothing was detected."""
    if 'pascal_voc/mAP' in metrics:  # by default at IoU 0.5 alone, and never by size
        metrics = {f'coco/bbox_{key}': metrics.get(f'pascal_voc/{_VOC_NAMES.get(key)}', -1) for key in METRICS.values()}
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

    priority = 'HIGHEST'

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


def run_all(tasks: Sequence[tuple[dict, Path]], jobs: int) -> Iterator[tuple[Path, dict]]:
    """`run_once` for each task, `jobs` at a time. An error or Ctrl-C stops those under way, and starts no other."""
    if jobs == 1:
        yield from ((folder, run_once(settings, folder)) for settings, folder in tasks)
        return
    waiting, running, others = list(tasks), dict[Future, Path](), set(active_children())
    threads = max(1, torch.get_num_threads() // jobs)
    with ProcessPoolExecutor(jobs, get_context('spawn'), _start_worker, (threads,)) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < jobs:  # one by one: the pool would not give back what it has queued
                    settings, folder = waiting.pop(0)
                    running[pool.submit(run_once, settings, folder)] = folder
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(done), done.result()
        except BaseException:
            for worker in set(active_children()) - others:
                worker.terminate()
            raise


def _start_worker(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command stops its workers itself
    torch.set_num_threads(threads)
    take_device()


def run_once(settings: dict, folder: Path) -> dict:
    """Trains in `folder`, or goes on from its last checkpoint, or returns the result that is there."""
    return _once(folder, lambda: _train(load_config(Config(settings)), folder))


def score_once(cfg: Config, checkpoint: Checkpoint, folder: Path) -> dict:
    """The checkpoint's scores on the data that a run of `cfg` validates on."""
    cfg = load_config(cfg, dict(work_dir=str(folder)))
    cfg.test_cfg, cfg.test_dataloader, cfg.test_evaluator = dict(type='TestLoop'), cfg.val_dataloader, cfg.val_evaluator
    return _once(folder, lambda: scores(score(cfg, checkpoint)[0].metrics))


def _once(folder: Path, work: Callable[[], dict]) -> dict:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / 'result.json').exists():
        with output_to(folder / 'console.log'):
            write_whole(folder / 'result.json', json.dumps(work()))
    return json.loads((folder / 'result.json').read_text())


def _train(cfg: Config, folder: Path) -> dict:
    import_modules_from_strings(
        **cfg.get('custom_imports') or dict(imports=[])
    )  # a worker process has not read the config's file
    recorder = _Recorder(folder / 'curve.json')
    try:
        runner = train(cfg, folder, resume=True, hooks=[recorder])
    except FloatingPointError as error:
        raise FloatingPointError(f'In the run {folder}: {error}') from None
    if str(runner.iter) not in recorder.curve:
        runner.val()
    return dict(
        scores={name: recorder.curve[str(runner.iter)][name] for name in METRICS},
        curve=list(recorder.curve.values()),
        step_seconds=statistics.median(recorder.seconds) if recorder.seconds else None,
        parameters=sum(p.numel() for name, p in runner.model.named_parameters() if not is_auxiliary(name)),
    )
