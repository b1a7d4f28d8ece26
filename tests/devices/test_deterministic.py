"""`randomness.deterministic=True` on CUDA, where torch refuses some ops and others add in any order."""

import pytest
import torch
from devices.families import FAMILIES, needs_cuda, tiny_family
from helpers import python

from mmdet_augfpn.engine import with_amp

pytestmark = needs_cuda

# In a process of its own, because the mode is global, and cuBLAS must not have started without it.
TRAIN_TWICE = """
import sys
from mmdet_augfpn.cli import main

config, data, *work_dirs = sys.argv[1:]
for work_dir in work_dirs:
    main(['train', config, '--data', data, '--work-dir', work_dir])
"""


@pytest.mark.parametrize('family, amp', [*((family, False) for family in FAMILIES), ('mask', True)])
def test_two_runs_end_with_the_same_bits(family, amp, shapes, tmp_path):
    cfg = tiny_family(family)
    cfg.randomness.deterministic = True
    if amp:
        cfg = with_amp(cfg)
        cfg.optim_wrapper.loss_scale = dict(init_scale=8.0)
    cfg.dump(tmp_path / 'tiny.py')
    runs = tmp_path / 'first', tmp_path / 'second'
    python('-c', TRAIN_TWICE, tmp_path / 'tiny.py', shapes, *runs)

    first, second = (torch.load(run / 'epoch_1.pth', map_location='cpu', weights_only=False) for run in runs)
    torch.testing.assert_close(first['state_dict'], second['state_dict'], atol=0, rtol=0)
    # The momentum keeps the last bits of the gradients, which so small a learning rate rounds away.
    assert first['optimizer']['state']
    torch.testing.assert_close(first['optimizer']['state'], second['optimizer']['state'], atol=0, rtol=0)
