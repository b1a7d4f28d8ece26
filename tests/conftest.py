import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ['TRITON_INTERPRET'] = '1'  # before anything imports Triton

from mmengine.registry import init_default_scope

from mmdet_augfpn.data.shapes import write_shapes


@pytest.fixture(scope='session', autouse=True)
def private_cache(tmp_path_factory):
    os.environ['AUGFPN_CACHE'] = str(tmp_path_factory.mktemp('cache'))


@pytest.fixture(autouse=True)
def seeded():
    init_default_scope('mmdet')
    torch.manual_seed(0)


@pytest.fixture(scope='session')
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp('shapes')
    write_shapes(folder, train=4, val=2)
    return folder
