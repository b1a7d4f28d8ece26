"""Runs the tests that need a CUDA device, but not CUDA's own kernels, on the pretend one."""

import sys
from pathlib import Path

import pytest
import torch
from devices.families import FAMILIES
from helpers import ROOT, python

HERE = Path(__file__).parent
CAN_PRETEND = sys.platform == 'linux' and torch.version.cuda and hasattr(torch._C, '_ensureCUDADeviceGuardSet')


@pytest.mark.skipif(torch.cuda.is_available(), reason='those tests run on the real GPU')
@pytest.mark.skipif(not CAN_PRETEND, reason='needs a CUDA build of a recent torch, on Linux')
def test_every_family_on_the_pretend_device(tmp_path):
    options = '-q', '--tb=short', '-p', 'no:cacheprovider', '--basetemp', tmp_path
    files = HERE / 'test_families.py', HERE / 'test_dense_layers.py'
    done = python(HERE / 'pretend.py', 'pytest', *options, *files, cwd=ROOT, check=False)
    assert done.returncode == 0 and f'{len(FAMILIES) + 2} passed' in done.stdout, done.stdout + done.stderr
