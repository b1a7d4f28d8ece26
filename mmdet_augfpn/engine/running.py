"""Readies a config for a run, as MMDetection's tools do, and for the CPU where there is no GPU."""

import os
from copy import deepcopy
from pathlib import Path

import mmengine.device.utils
import torch
from mmdet.registry import RUNNERS
from mmengine import Config
from mmengine.dist import is_distributed
from mmengine.runner import Runner

from ..config.finding import config_errors, load_config
from ..config.walking import innermost_dataset
from .cpu import reuse_freed_memory


def device() -> str:
    """MMEngine's choice, except for Apple's MPS, on which nothing here is tested."""
    if mmengine.device.utils.DEVICE == 'mps':
        mmengine.device.utils.DEVICE = 'cpu'
    return mmengine.device.get_device()


def build_runner(cfg: Config, split: str) -> Runner:
    """A runner for `cfg`, once it is clear that the data of `split` ('train' or 'test') is in place."""
    cfg = load_config(cfg)
    if not cfg.get(f'{split}_dataloader'):
        raise ValueError(f'The config has no {split}_dataloader.')
    dataset = innermost_dataset(cfg[f'{split}_dataloader'])
    if (file := dataset.get('ann_file', '')) is None:
        raise ValueError('The data has a validation file only. Name a file to train on with --train-ann.')
    path = os.path.join(dataset.get('data_root') or '', file)
    if '://' not in path and not dataset.get('backend_args') and not os.path.exists(path or '.'):
        raise FileNotFoundError(
            f'The config expects its data at {path}. Put it there, pass --data DIR to use a folder of your own '
            'in COCO format, or run `augfpn demo`, which needs none.'
        )
    cfg.work_dir = _work_dir(cfg)
    # The runner dumps the config into the work dir under its own name: not over the input, nor over training's.
    source = Path(cfg.filename or 'run.py')
    if split == 'test' or Path(cfg.work_dir, source.name).resolve() == source.resolve():
        object.__setattr__(cfg, '_filename', str(source.with_stem(f'{source.stem}_{split}')))
    hook = cfg.get('default_hooks', {}).get('checkpoint') or {}
    if hook.get('type') == 'CheckpointHook' and not hook.get('backend_args') and '://' not in str(hook.get('out_dir')):
        hook['type'] = 'SafeCheckpointHook'
    if cfg.get('randomness', {}).get('deterministic'):
        os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')  # torch refuses cuBLAS calls without it
    if device() == 'cpu':
        reuse_freed_memory()
    if device() == 'cpu' and cfg.get('launcher', 'none') == 'pytorch':
        if not is_distributed():
            torch.distributed.init_process_group('gloo')
        unused = cfg.get('find_unused_parameters', False)
        cfg.setdefault('model_wrapper_cfg', dict(type='CpuDistributedDataParallel', find_unused_parameters=unused))
    with config_errors(source):
        return RUNNERS.build(cfg) if 'runner_type' in cfg else Runner.from_cfg(cfg)


def _work_dir(cfg: Config) -> str:
    return cfg.get('work_dir') or str(Path('work_dirs', Path(cfg.filename or 'run').stem))


def resuming(cfg: Config) -> Config:
    """Goes on from the work dir's latest checkpoint. If there is none, the run starts as usual, from `load_from`."""
    has_checkpoint = Path(_work_dir(cfg), 'last_checkpoint').exists()
    return load_config(cfg, dict(resume=True, load_from=None) if has_checkpoint else dict(resume=False))


def with_amp(cfg: Config) -> Config:
    """Mixed precision: float16 with loss scaling on a GPU, bfloat16 on the CPU."""
    on_cpu = dict(type='CpuAmpOptimWrapper')
    on_gpu = dict(type='AmpOptimWrapper', loss_scale='dynamic')
    return load_config(cfg, dict(optim_wrapper=on_cpu if device() == 'cpu' else on_gpu))


def with_tta(cfg: Config) -> Config:
    """Test-time augmentation: the config's `tta_model` and `tta_pipeline`, or else a horizontal flip."""
    cfg = load_config(cfg)
    dataset = innermost_dataset(cfg.test_dataloader)
    meta = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'flip', 'flip_direction')
    flips = [[dict(type='RandomFlip', prob=p) for p in (1.0, 0.0)], [dict(type='PackDetInputs', meta_keys=meta)]]
    dataset.pipeline = cfg.get('tta_pipeline') or [*dataset.pipeline[:-1], dict(type='TestTimeAug', transforms=flips)]
    merge = dict(type='DetTTAModel', tta_cfg=dict(nms=dict(type='nms', iou_threshold=0.5), max_per_img=100))
    cfg.model = dict(cfg.get('tta_model', merge), module=deepcopy(cfg.model))
    return cfg
