import json
import shutil

import pytest
from helpers import FASTER, tiny_file
from scipy import stats

from mmdet_augfpn.cli import main
from mmdet_augfpn.experiments import runs
from mmdet_augfpn.experiments.compare import paired_difference

MY_HOOK = """
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
HOOKS.register_module('MyHook', module=Hook)
"""


def test_the_interval_is_scipys():
    values, baseline = [31.0, 35.2, 29.9, 33.3], [30.1, 33.0, 29.5, 31.8]
    difference = paired_difference(values, baseline)
    assert difference['interval'] == pytest.approx(list(stats.ttest_rel(values, baseline).confidence_interval()))
    assert difference['beyond_noise'] == (stats.ttest_rel(values, baseline).pvalue < 0.05)


def test_one_seed_or_equal_rounding_prove_nothing():
    assert not paired_difference([40.0], [30.0])['beyond_noise']
    assert not paired_difference([30.1, 31.1], [30.0, 31.0])['beyond_noise']


def test_finished_runs_are_kept_unless_config_or_data_change(shapes, tmp_path, monkeypatch):
    trained, train, data = [], runs._train, shutil.copytree(shapes, tmp_path / 'data')
    command = ['compare', str(tiny_file(FASTER, tmp_path)), '--data', str(data), '--out', str(out := data / 'out')]

    def counted(cfg, folder):
        trained.append((cfg.model.neck.type, cfg.randomness.seed))
        if len(trained) == 3:
            raise KeyboardInterrupt
        return train(cfg, folder)

    monkeypatch.setattr(runs, '_train', counted)
    with pytest.raises(KeyboardInterrupt):
        main([*command, '--seeds', '2'])
    main([*command, '--seeds', '2'])
    assert trained == [('FPN', 0), ('AugFPN', 0), ('FPN', 1), ('FPN', 1), ('AugFPN', 1)]
    report = json.loads((out / 'results.json').read_text())
    assert report['tiny + AugFPN']['parameters'] > report['tiny']['parameters']
    assert 'within the noise' in (out / 'results.md').read_text() and (out / 'curves.png').exists()

    main([*command, '--seeds', '1'])
    assert len(trained) == 5
    with pytest.raises(SystemExit, match='no boxes'):
        main([*command, '--min-boxes', '1000'])
    main([*command, '--seeds', '1', '--cfg-options', 'optim_wrapper.optimizer.lr=0.01'])
    shutil.copy(data / 'images' / 'train_001.jpg', data / 'images' / 'train_002.jpg')
    main([*command, '--seeds', '1'])
    assert len(trained) == 9


def test_worker_processes_import_the_configs_own_modules(shapes, tmp_path, monkeypatch):
    (tmp_path / 'my_hook.py').write_text(MY_HOOK)
    monkeypatch.syspath_prepend(tmp_path)
    options = {'custom_hooks': [dict(type='MyHook')], 'custom_imports.imports': ['my_hook']}
    config = tiny_file(FASTER, tmp_path, **options)
    main(['compare', str(config), '--data', str(shapes), '--out', str(tmp_path), '--seeds', '1', '--jobs', '2'])
    assert len(json.loads((tmp_path / 'results.json').read_text())) == 2
