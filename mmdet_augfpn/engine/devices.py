"""Which device a command uses, and how it sets its own process up for it."""

import os
from functools import cache
from typing import NamedTuple

import mmengine.device.utils
import torch
from mmengine import Config
from mmengine.dist import init_dist, is_distributed

from ..config import load_config
from ..config.walking import type_of
from .cpu import has_native_bfloat16, reuse_freed_memory


class Device(NamedTuple):
    name: str
    description: str


@cache
def choose_device() -> Device:
    """A GPU only if it really computes: torch also counts one that its build has no kernels for."""
    preferred = mmengine.device.get_device()
    if preferred == 'mps':
        return Device('cpu', "the CPU (nothing here is tested on Apple's GPU)")
    if preferred not in ('cpu', 'cuda'):
        return Device(preferred, preferred)
    rank = int(os.environ.get('SLURM_LOCALID') or os.environ.get('LOCAL_RANK') or 0)
    index = rank % max(torch.cuda.device_count(), 1)
    try:
        torch.ones(1, device=f'cuda:{index}').add(1).item()
    except (RuntimeError, AssertionError) as error:
        reason = str(error).strip().split('\n')[0].split('. ')[0]
        return Device('cpu', f'the CPU (no GPU can be used: {reason})')
    return Device('cuda', f'the GPU {torch.cuda.get_device_name(index)}')


def device() -> str:
    return choose_device().name


def take_device() -> str:
    """Points MMEngine at `device()`, tunes the process for it, and returns a line that names it. For commands only."""
    mmengine.device.utils.DEVICE = device()
    if device() == 'cpu':
        reuse_freed_memory()
    return f'Running on {choose_device().description}.'


def is_first_rank(launcher: str) -> bool:
    """Known before the ranks have joined."""
    variable = dict(pytorch='RANK', slurm='SLURM_PROCID', mpi='OMPI_COMM_WORLD_RANK').get(launcher)
    return not variable or os.environ.get(variable, '0') == '0'


def join_ranks(cfg: Config) -> None:
    """Starts the process group that `cfg.launcher` asks for. MMEngine would do it later, and for GPUs only."""
    launcher = cfg.get('launcher', 'none')
    if launcher == 'none' or is_distributed():
        return
    if launcher == 'pytorch' and 'RANK' not in os.environ:
        raise ValueError('--launcher pytorch needs processes that torchrun started, as tools/dist_train.sh does.')
    if device() == 'cpu' and launcher == 'pytorch':
        torch.distributed.init_process_group('gloo')
    else:
        init_dist(launcher, **cfg.get('env_cfg', {}).get('dist_cfg', {}))


def with_amp(cfg: Config) -> Config:
    """Mixed precision: float16 with loss scaling on a GPU, bfloat16 on the CPU."""
    on_cpu = dict(type='CpuAmpOptimWrapper')
    on_gpu = dict(type='AmpOptimWrapper', loss_scale='dynamic')
    return load_config(cfg, dict(optim_wrapper=on_cpu if device() == 'cpu' else on_gpu))


def without_amp(cfg: Config) -> Config:
    """Float32, whatever the config or its recipe would choose."""
    cfg = load_config(cfg)
    if cfg.get('amp_where_faster'):
        cfg.amp_where_faster = False
    if type_of(cfg.optim_wrapper).endswith('AmpOptimWrapper'):
        cfg.optim_wrapper.type = 'OptimWrapper'
        for key in ('loss_scale', 'dtype', 'use_fsdp'):
            cfg.optim_wrapper.pop(key, None)
    return cfg


def with_amp_where_faster(cfg: Config) -> Config:
    """For a config that sets `amp_where_faster`: `with_amp`, unless the CPU could only emulate bfloat16."""
    if not cfg.get('amp_where_faster') or type_of(cfg.optim_wrapper) not in ('', 'OptimWrapper'):
        return cfg
    return with_amp(cfg) if device() == 'cuda' or (device() == 'cpu' and has_native_bfloat16()) else cfg
