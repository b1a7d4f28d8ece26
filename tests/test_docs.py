"""The docs' Python runs, their commands parse, and their links lead somewhere."""

import re
import shlex
import shutil

import pytest
import torch
from helpers import ROOT, batch, total
from mmdet.registry import MODELS

from mmdet_augfpn.cli import parse
from mmdet_augfpn.config import load_config

PAGES = {
    path: path.read_text() for path in [ROOT / 'README.md', ROOT / 'configs/README.md', *sorted(ROOT.glob('docs/*.md'))]
}


def blocks(language):
    return [block for text in PAGES.values() for block in re.findall(f'```{language}\n(.*?)```', text, re.S)]


@pytest.mark.parametrize('code', blocks('python'), ids=lambda code: code.splitlines()[0])
def test_python(code, shapes, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'my_data').symlink_to(shapes)
    if code.startswith("_base_ = 'my_config.py'"):
        (tmp_path / 'my_config.py').write_text("custom_imports = dict(imports=['json'])")
        (tmp_path / 'example.py').write_text(code)
        assert load_config('example.py').custom_imports.imports == ['json', 'mmdet_augfpn']
    elif code.startswith('_base_'):
        (tmp_path / 'example.py').write_text(code)
        model = MODELS.build(load_config('example.py').model).train()
        with torch.no_grad():
            assert total(model.loss(*batch((1, 1), height=32, width=32))).isfinite()
    elif 'load_detector' in code:
        (tmp_path / 'run').mkdir()
        shutil.copy(ROOT / 'tests/format_1/exported.pth', 'run/best.pth')
        shutil.copy(shapes / 'images/val_001.jpg', 'photo.jpg')
        exec(code, scope := {})
        assert scope['found'].bboxes.shape == (5, 4)
    elif 'load_predictor' in code or 'onnxruntime' in code:
        (tmp_path / 'run').mkdir()
        shutil.copy(ROOT / 'tests/format_1/exported.pth', 'run/best.pth')
        shutil.copy(shapes / 'images/val_001.jpg', 'photo.jpg')
        if 'model.onnx' in code:
            shutil.copy(request.getfixturevalue('onnx_file'), 'model.onnx')
        exec(code, scope := {})
        assert (scope['boxes'] if 'boxes' in scope else scope['found'].boxes).shape[1:] == (4,)
    else:
        exec(code, scope := {})
        assert scope['cfg'].train_dataloader.dataset.metainfo.classes == ('disc', 'square', 'triangle')


def test_commands_parse():
    lines = [
        line for block in blocks('sh') for line in block.replace('\\\n', ' ').splitlines() if line.startswith('augfpn ')
    ]
    assert len(lines) > 10
    for line in lines:
        assert parse(shlex.split(line, comments=True)[1:]).run


def test_links():
    links = [path.parent / link for path, text in PAGES.items() for link in re.findall(r'\]\((?!http)([^)#]+)', text)]
    assert links and not [link for link in links if not link.exists()]
