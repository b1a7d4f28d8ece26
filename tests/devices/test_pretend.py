"""Runs the tests that need a CUDA device, but not CUDA's own kernels, on the pretend one."""

import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, python

HERE = Path(__file__).parent
CAN_PRETEND = sys.platform == 'linux' and torch.version.cuda and hasattr(torch._C, '_ensureCUDADeviceGuardSet')
WITH_PADDING = [
    'tests/ops/test_nms.py::test_equals_a_loop_over_images_and_groups',
    'tests/models/test_padded_parts.py',
    'tests/models/test_two_stage.py::test_losses_and_gradients_are_the_stock_ones_on_the_same_samples[CIoU, padding]',
    'tests/models/test_two_stage.py::test_losses_and_gradients_are_the_stock_ones_on_the_same_samples[norms, padding]',
]
"""A GPU computes the padding that the CPU drops, so these tests run on both."""


@pytest.mark.skipif(torch.cuda.is_available(), reason='those tests run on the real GPU')
@pytest.mark.skipif(not CAN_PRETEND, reason='needs a CUDA build of a recent torch, on Linux')
def test_every_family_on_the_pretend_device(tmp_path):
    options = '-q', '--tb=short', '-p', 'no:cacheprovider', '--basetemp', tmp_path
    files = HERE / 'test_families.py', HERE / 'test_dense_layers.py', HERE / 'test_waits.py'
    done = python(HERE / 'pretend.py', 'pytest', *options, *files, *WITH_PADDING, cwd=ROOT, check=False)
    assert done.returncode == 0 and 'passed' in done.stdout and 'skipped' not in done.stdout, done.stdout + done.stderr
