"""Imports point down the list in docs/contributing.md, and only down."""

import ast
import re
from importlib.util import resolve_name

from helpers import ROOT

PACKAGE = ROOT / 'mmdet_augfpn'
LAYERS = re.findall(r'^\| `(\w+)(?:/|\.py)` \|', (ROOT / 'docs/contributing.md').read_text(), re.M)


def imported_by(path):
    package = '.'.join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text('utf-8'))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name('.' * node.level + (node.module or ''), package)
            yield from (f'{module}.{alias.name}' for alias in node.names)


def modules():
    for path in PACKAGE.rglob('*.py'):
        if not (layer := path.relative_to(PACKAGE).parts[0].removesuffix('.py')).startswith('__'):
            yield layer, path


def test_the_list_names_every_layer():
    assert {layer for layer, _ in modules()} == set(LAYERS)


def test_imports_point_down():
    upward = [
        (path.name, name)
        for layer, path in modules()
        for name in imported_by(path)
        if name.startswith('benchmarks')
        or (name.startswith('mmdet_augfpn.') and name.split('.')[1] not in LAYERS[LAYERS.index(layer) :])
    ]
    assert not upward


def test_ops_know_nothing_of_mmdetection():
    names = {name for layer, path in modules() if layer == 'ops' for name in imported_by(path)}
    assert 'torch' in names and not [name for name in names if name.split('.')[0] in ('mmdet', 'mmcv', 'mmengine')]


def test_imports_within_models_point_along_their_list():
    (listed,) = re.findall(r'Within `models/`, (.*?)\n\n', (ROOT / 'docs/contributing.md').read_text(), re.S)
    folders = re.findall(r'`(\w+)/`', listed)
    backward = []
    for path in set((PACKAGE / 'models').rglob('*.py')) - {PACKAGE / 'models/__init__.py'}:
        earlier = folders if path.parent.name == 'models' else folders[: folders.index(path.parent.name)]
        forbidden = tuple(f'mmdet_augfpn.models.{folder}.' for folder in earlier)
        backward += [(path.name, name) for name in imported_by(path) if name.startswith(forbidden)]
    assert not backward


def test_every_faster_module_is_in_one_folder():
    files = [path for path in (PACKAGE / 'models').rglob('*.py') if '\nclass Fast' in path.read_text('utf-8')]
    assert {path.parent.name for path in files} == {'fast'}
