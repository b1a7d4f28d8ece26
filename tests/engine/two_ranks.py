"""Run by torchrun: tests a checkpoint, trains each config in a folder, and saves what every rank ends with."""

import json
import runpy
import sys
from pathlib import Path

import torch
from helpers import ROOT, skip_repeated_work
from mmengine.dist import get_rank
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from toy import toy

from mmdet_augfpn.cli import main

outcomes = {}


@HOOKS.register_module()
class RecordWeights(Hook):
    def after_train(self, runner):
        weights = torch.cat([parameter.detach().flatten() for parameter in runner.model.parameters()])
        outcomes[Path(runner.work_dir).name] = [runner.iter, weights.double().abs().sum().item()]


@HOOKS.register_module()
class NanOnOneRank(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        if runner.rank == 1:
            outputs['loss'] = torch.tensor(torch.nan)


def train(name, *flags):
    main(['train', f'small/{name}.py', '--launcher', 'pytorch', '--data', 'data', *flags])


if __name__ == '__main__':
    skip_repeated_work()
    weights, *names = sys.argv[1:]
    sys.argv[1:] = [weights, '--launcher', 'pytorch', '--out', 'two.pkl']
    runpy.run_path(ROOT / 'tools/test.py', run_name='__main__')
    for name in names:
        train(name)
    mishaps = dict(
        taken=['--work-dir', f'work_dirs/{name}'],
        nan=['--work-dir', 'nan', '--cfg-options', 'custom_hooks.0.type=NanOnOneRank'],
    )
    for mishap, flags in mishaps.items():
        try:
            train(name, *flags)
        except SystemExit as stop:
            outcomes[mishap] = stop.code
    for epochs in (2, 3):
        toy(epochs, peak=2, ranks=2).dump(config := f'counting_{get_rank()}.py')
        main(['train', config, '--launcher', 'pytorch', '--work-dir', 'counting', '--resume'])
    Path(f'rank{get_rank()}.json').write_text(json.dumps(outcomes))
