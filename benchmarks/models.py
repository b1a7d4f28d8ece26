"""Whole detectors: a training step, inference, and an epoch through the command."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import torch
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner

from mmdet_augfpn.config import load_config, use_dataset
from mmdet_augfpn.config.walking import sections
from mmdet_augfpn.engine import device, read_checkpoint, with_amp

from .plain import from_stock_parts
from .timing import medians, number, table

STOCK_TWINS = dict(r50='mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py')


def contenders(model: str, data: Path, batch: int, amp: bool, triton: bool) -> dict[str, Config]:
    """The four forms of the zoo's `faster_rcnn_augfpn_{model}`."""
    fpn, augfpn = load_config(f'faster_rcnn_fpn_{model}'), load_config(f'faster_rcnn_augfpn_{model}')
    stock = load_config(STOCK_TWINS[model]) if model in STOCK_TWINS else from_stock_parts(fpn)
    stock.model.backbone.init_cfg = fpn.model.backbone.init_cfg  # the same weights, from the same place
    configs = {
        'Stock FPN': stock,
        'FPN, faster modules': fpn,
        'AugFPN, stock parts': from_stock_parts(augfpn),
        'AugFPN': augfpn,
    }
    for name, cfg in configs.items():
        for _, section in sections(cfg.model):
            if triton and section.get('type') in ('FastRoIExtractor', 'SoftRoIExtractor'):
                section['triton'] = True
        cfg = use_dataset(load_config(cfg, {'train_dataloader.batch_size': batch, 'randomness.seed': 0}), data)
        configs[name] = with_amp(cfg) if amp else cfg
    return configs


def steps(configs: dict[str, Config], checkpoint: Path | None, repeats: int, inference_batch: int) -> str:
    """Every model sees the same real batches, whose shapes vary."""
    first = next(iter(configs.values()))
    in_process = dict(num_workers=0, persistent_workers=False)
    loaders = (
        first.train_dataloader | in_process,
        first.test_dataloader | in_process | dict(batch_size=inference_batch),
    )
    train_batches, test_batches = (list(islice(Runner.build_dataloader(cfg, seed=0), repeats)) for cfg in loaders)
    training, inference, models = {}, {}, {}
    for name, cfg in configs.items():
        torch.manual_seed(0)
        model = models[name] = MODELS.build(cfg.model)
        model.init_weights()
        if checkpoint:
            weights, own = read_checkpoint(checkpoint).weights, model.state_dict()
            model.load_state_dict(
                {k: v for k, v in weights.items() if k in own and v.shape == own[k].shape}, strict=False
            )
        optimiser = build_optim_wrapper(model.to(device()), cfg.optim_wrapper)
        for group in optimiser.param_groups:
            group['lr'] = 0.0  # the work is the same, and the weights stay those that were loaded
        training[name] = _over(train_batches, partial(model.train_step, optim_wrapper=optimiser))
        inference[name] = _over(test_batches, torch.no_grad()(model.test_step))

    warm_up = repeats if device() == 'cuda' else 1  # cuDNN plans once for each shape
    for model in models.values():
        model.train()
    train_ms = medians(training, repeats, warm_up)
    memory = {name: _peak_memory(action, models[name], repeats) for name, action in training.items()}
    for model in models.values():
        model.eval()
    test_ms = medians(inference, repeats, warm_up)
    header = [
        'Model',
        f'Step, batch {first.train_dataloader.batch_size}, ms',
        'Speed',
        f'Inference, batch {inference_batch}, ms',
        'Speed',
    ]
    rows = [[name, *_against_stock(train_ms, name), *_against_stock(test_ms, name), memory[name]] for name in configs]
    return table([*header, 'Peak GPU MiB'], rows)


def epochs(configs: dict[str, Config], images: int | None) -> str:
    """Wall-clock time of the `train` command, with data loading, logging and the checkpoint, without validation."""
    totals, start_ups = {}, {}
    for name, cfg in configs.items():
        with tempfile.TemporaryDirectory() as folder:
            options = {'train_cfg.max_epochs': 1, 'work_dir': folder, 'train_dataloader.dataset.indices': images}
            load_config(cfg, options | dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator'])).dump(
                f'{folder}/run.py'
            )
            start = time.perf_counter()
            command = [sys.executable, '-u', '-m', 'mmdet_augfpn', 'train', f'{folder}/run.py']
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                for line in process.stdout or ():
                    if 'Checkpoints will be saved' in line:  # the last thing logged before the first step
                        start_ups[name] = time.perf_counter() - start
            if process.returncode:
                raise ChildProcessError(f'Training {name} failed.')
            totals[name] = time.perf_counter() - start
    rows = [[name, number(start_ups[name]), *_against_stock(totals, name)] for name in configs]
    return table(['Model', 'Start-up, s', 'Command, one epoch, s', 'Speed'], rows)


def _over(batches: list, step: Callable) -> Callable:
    source = cycle(batches)
    return lambda: step(next(source))


def _against_stock(times: dict[str, float], name: str) -> list[str]:
    return [number(times[name]), f'{times["Stock FPN"] / times[name]:.2f}x']


def _peak_memory(action: Callable, model: torch.nn.Module, repeats: int) -> str:
    """What a step adds, plus the model's own weights and momentum; the other models are resident too."""
    if device() != 'cuda':
        return '-'
    torch.cuda.reset_peak_memory_stats()
    others = torch.cuda.memory_allocated() - sum(p.nbytes * (1 + p.requires_grad) for p in model.parameters())
    for _ in range(repeats):
        action()
    return number((torch.cuda.max_memory_allocated() - others) / 2**20)
