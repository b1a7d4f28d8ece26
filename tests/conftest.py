import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ['TRITON_INTERPRET'] = '1'  # before anything imports Triton

from commands import augfpn, train
from helpers import FASTER, ROOT, skip_repeated_work, tiny_file
from mmengine.registry import init_default_scope

from mmdet_augfpn.data.shapes import write_shapes


@pytest.fixture(scope='session', autouse=True)
def quick_mmengine():
    skip_repeated_work()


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


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder, for commands that write to their default places."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture
def mine(here):
    """The name of a user's tiny FPN config, in the current folder."""
    return tiny_file(FASTER, here, **{'model.test_cfg.rcnn.score_thr': 0.0}).name


@pytest.fixture(scope='session')
def fpn_run(shapes, tmp_path_factory):
    """A folder with tiny.py and, in run/, an epoch of it. The run's anchors and test size came from options."""
    folder = tmp_path_factory.mktemp('fpn_run')
    config = tiny_file(FASTER, folder, **{'model.test_cfg.rcnn.score_thr': 0.0})
    options = 'model.rpn_head.anchor_generator.scales=[3]', 'test_dataloader.dataset.pipeline.1.scale=(64,64)'
    train(config, shapes, '--work-dir', folder / 'run', options=options)
    return folder


@pytest.fixture(scope='session')
def onnx_file(tmp_path_factory):
    """The export of a Faster R-CNN with AugFPN that release 0.1.0 trained."""
    path = tmp_path_factory.mktemp('onnx') / 'model.onnx'
    augfpn('export', ROOT / 'tests/format_1/exported.pth', '-o', path)
    return path
