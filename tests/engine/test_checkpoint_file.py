import http.server
import threading
from functools import partial

import pytest
import torch

from mmdet_augfpn.engine import read_checkpoint

WEIGHTS = {'module.a': torch.ones(2)}


@pytest.mark.parametrize(
    'meta, classes',
    [
        (dict(dataset_meta=dict(classes=['a', 'b'])), ('a', 'b')),
        (dict(dataset_meta=dict(classes='cat')), ('cat',)),
        (dict(CLASSES=('old',)), ('old',)),
        (None, None),
    ],
)
def test_classes_as_mmdetection_has_stored_them(meta, classes, tmp_path):
    torch.save(dict(state_dict=WEIGHTS, meta=meta), tmp_path / 'x.pth')
    checkpoint = read_checkpoint(tmp_path / 'x.pth')
    assert (checkpoint.classes, list(checkpoint.weights), checkpoint.config) == (classes, ['a'], None)


@pytest.mark.parametrize('content', [[torch.ones(1)], dict(epoch=3), dict(state_dict=None)])
def test_a_file_without_weights_is_refused(content, tmp_path):
    torch.save(content, tmp_path / 'x.pth')
    with pytest.raises(ValueError, match='holds no weights'):
        read_checkpoint(tmp_path / 'x.pth')


def test_a_cut_file_and_a_torchscript_program_are_refused(tmp_path):
    torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save(str(tmp_path / 'program.pth'))
    torch.save(WEIGHTS, tmp_path / 'cut.pth')
    (tmp_path / 'cut.pth').write_bytes((tmp_path / 'cut.pth').read_bytes()[:300])
    for name in 'program.pth', 'cut.pth':
        with pytest.raises(ValueError, match=f'{name} is not a checkpoint that can be loaded safely'):
            read_checkpoint(tmp_path / name)


def test_a_url_is_downloaded_once(tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_HOME', str(tmp_path / 'home')), monkeypatch.setenv('no_proxy', '127.0.0.1')
    torch.save(WEIGHTS, tmp_path / 'x.pth')
    with http.server.HTTPServer(
        ('127.0.0.1', 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f'http://127.0.0.1:{server.server_port}/x.pth'
        assert list(read_checkpoint(url).weights) == ['a']
    assert list(read_checkpoint(url).weights) == ['a']


def test_a_stored_config_that_is_cut_short_is_named(tmp_path):
    torch.save(dict(state_dict=WEIGHTS, meta=dict(cfg='model = dict(')), tmp_path / 'x.pth')
    with pytest.raises(ValueError, match='The config in .*x.pth cannot be read'):
        _ = read_checkpoint(tmp_path / 'x.pth').config


def test_mmengine_opens_the_stores_that_it_knows(monkeypatch):
    monkeypatch.setattr(
        'mmengine.runner.CheckpointLoader.load_checkpoint', lambda name, map_location: {name: torch.ones(1)}
    )
    assert list(read_checkpoint('store://x').weights) == ['store://x']
