import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
from commands import edit_json
from helpers import FASTER, build, tiny_file
from scipy import stats

from mmdet_augfpn import use_dataset
from mmdet_augfpn.cli import main
from mmdet_augfpn.config import load_config
from mmdet_augfpn.experiments import runs
from mmdet_augfpn.experiments.compare import compare, paired_difference
from mmdet_augfpn.experiments.contenders import like_against_like, with_its_swap
from mmdet_augfpn.experiments.run_key import run_key

MY_HOOK = """
import os, pathlib, signal, time
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class CtrlC(Hook):
    def before_train(self, runner):
        pathlib.Path(f'{os.getpid()}.pid').touch()
        if runner.cfg.model.neck.type == 'AugFPN':
            while len(list(pathlib.Path().glob('*.pid'))) < 2:
                time.sleep(0.05)
            os.kill(os.getppid(), signal.SIGINT)
        time.sleep(200)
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
    trained, results, train, data = [], {}, runs._train, shutil.copytree(shapes, tmp_path / 'data')
    command = ['compare', str(tiny_file(FASTER, tmp_path)), '--data', str(data), '--out', str(out := data / 'out')]

    def counted(cfg, folder):
        trained.append((cfg.model.neck.type, cfg.randomness.seed))
        if len(trained) == 3:
            raise KeyboardInterrupt
        if cfg.model.neck.type not in results:
            results[cfg.model.neck.type] = train(cfg, folder)
        result = results[cfg.model.neck.type]
        return result | dict(scores=result['scores'] | dict(AP=int(len(trained) in (1, 5))))

    monkeypatch.setattr(runs, '_train', counted)
    with pytest.raises(SystemExit, match='130'):
        main([*command, '--seeds', '2'])
    main([*command, '--seeds', '2'])
    assert trained == [('FastFPN', 0), ('AugFPN', 0), ('FastFPN', 1), ('FastFPN', 1), ('AugFPN', 1)]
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


def test_ctrl_c_stops_the_workers_which_import_the_configs_own_modules(shapes, here):
    Path('my_hook.py').write_text(MY_HOOK)
    config = tiny_file(FASTER, here, **{'custom_hooks': [dict(type='CtrlC')], 'custom_imports.imports': ['my_hook']})
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may have it ignored
    with pytest.raises(SystemExit, match='130'):
        main(['compare', str(config), '--data', str(shapes), '--out', 'out', '--seeds', '3', '--jobs', '2'])
    signal.signal(signal.SIGINT, handler)
    assert len(list(here.glob('out/runs/*'))) == 2 and not list(here.glob('out/runs/*/*.pth'))
    for worker in here.glob('*.pid'):
        with pytest.raises(ProcessLookupError):
            os.kill(int(worker.stem), 0)


def test_the_table_has_each_figure_in_its_place(mine, shapes, monkeypatch, capsys):
    def known(cfg, folder):
        ap = 0.30 + 0.01 * cfg.randomness.seed + (0.05 if cfg.model.neck.type == 'AugFPN' else 0)
        coco = dict(mAP=ap, mAP_50=0.7, mAP_75=0.2, mAP_s=-1, mAP_m=0.4, mAP_l=0.5)
        scores = runs.scores({f'coco/bbox_{name}': value for name, value in coco.items()})
        return dict(scores=scores, curve=[dict(epoch=1, **scores)], step_seconds=0.25, parameters=2e6)

    monkeypatch.setattr(runs, '_train', known)
    configs = with_its_swap('a|b', use_dataset(mine, shapes))
    table = compare(configs, 3, Path('out'))
    assert 'a|b + AugFPN, seed 2: AP 37.0' in capsys.readouterr().out
    assert '| Config | AP | AP50 | APs | APm | APl |' in table
    assert r'| a\|b | 31.0 ± 1.0 | 70.0 ± 0.0 | - | 40.0 ± 0.0 | 50.0 ± 0.0 | baseline | 250 | 2.00 M |' in table
    assert '| +5.0 (+4.9 to +5.1) |' in table and 'AugFPN is better than' in table
    reverse = compare(dict(reversed(configs.items())), 3, Path('out'))
    assert '| -5.0 (-5.1 to -4.9) |' in reverse and 'is worse than' in reverse
    assert Path('out/earlier/results.md').read_text() == table
    assert 'one seed cannot tell' in compare(configs, 1, Path('out'), notes=['a note']).removesuffix('- a note\n')


def test_like_against_like(mine):
    configs, notes = like_against_like(with_its_swap('fpn', load_config(mine)))
    assert [(cfg.model.backbone.type, cfg.model.neck.type) for cfg in configs.values()] == [
        ('FastResNet', 'FastFPN'),
        ('FastResNet', 'AugFPN'),
    ]
    assert notes == ['fpn was given the faster modules too.']
    stock = dict(a=load_config(mine), b=load_config(mine))
    assert like_against_like(stock)[0]['a'].model.backbone.type == 'ResNet'
    with pytest.raises(ValueError, match='Only b starts from a trained model'):
        like_against_like(stock | dict(b=load_config(mine, dict(load_from='fpn.pth'))))


def test_a_run_is_stale_once_code_or_starting_weights_change(mine, shapes, monkeypatch):
    for name in 'my_code.py', 'start.pth':
        Path(name).write_text('# one')
    __import__('my_code')
    cfg = load_config(use_dataset(mine, shapes), {'custom_imports.imports': ['my_code'], 'load_from': 'start.pth'})
    keys = [run_key(cfg), run_key(cfg)]
    for name in 'my_code.py', 'start.pth':
        Path(name).write_text('# two')
        keys.append(run_key(cfg))
    read = Path.read_bytes
    monkeypatch.setattr(Path, 'read_bytes', lambda path: read(path) + b'#' * (path.name == 'roi_align.py'))
    assert keys[0] == keys[1] and len({*keys, run_key(cfg)}) == 4


def test_a_run_is_scored_at_its_end_and_timed(mine, shapes, monkeypatch):
    monkeypatch.setattr(runs, 'time', Mock(perf_counter=iter([10, 11, 20, 24]).__next__))
    cfg = load_config(use_dataset(mine, shapes), {'train_cfg': dict(val_interval=5, val_begin=9)})
    result = runs.run_once(cfg.to_dict(), Path('run'))
    assert [point['epoch'] for point in result['curve']] == [1] and result['step_seconds'] == 2.5
    assert result['parameters'] == sum(parameter.numel() for parameter in build(cfg).parameters())


@pytest.mark.parametrize(
    'flags, message',
    [
        (['--seeds', '0'], 'at least 1'),
        (['--jobs', '0'], 'at least 1'),
        (['--cfg-options', 'val_evaluator.prefix=mine'], 'usual names'),
        (['--cfg-options', 'val_evaluator.metric=proposal'], 'usual names'),
        (['--cfg-options', 'val_dataloader=None', 'val_evaluator=None'], 'nothing to compare'),
        (['--cfg-options', 'model.neck.type=PAFPN'], 'no FPN to swap'),
    ],
)
def test_what_cannot_be_compared_is_refused_before_training(flags, message, mine, shapes):
    with pytest.raises(SystemExit, match=message):
        main(['compare', mine, '--data', str(shapes), *flags])
    assert not Path('work_dirs').exists()


@pytest.mark.parametrize('flags', [[], ['--amp']])
def test_amp_reaches_every_side(flags, mine, shapes, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.cli.compare.compare', spy := Mock())
    main(['compare', mine, '--data', str(shapes), *flags])
    assert ['Amp' in cfg.optim_wrapper.type for cfg in spy.call_args.args[0].values()] == [bool(flags)] * 2


@pytest.fixture
def own_data(here, shapes):
    """Options that point the config at a copy of the shapes, as a user of MMDetection does."""

    def complete(coco):
        for id, box in enumerate(coco['annotations'], 1):
            box.update(id=id, area=box['bbox'][2] * box['bbox'][3], iscrowd=0)

    for file in shutil.copytree(shapes, Path('data')).glob('*.json'):
        edit_json(file, complete)
    options = {'model.roi_head.bbox_head.num_classes': 3}
    for split, file in dict(train='train.json', val='val.json', test='val.json').items():
        place = dict(data_root='data', ann_file=file, data_prefix=dict(img='images'))
        options[f'{split}_dataloader.dataset'] = place | dict(metainfo=dict(classes=('disc', 'square', 'triangle')))
    options['val_evaluator.ann_file'] = options['test_evaluator.ann_file'] = 'data/val.json'
    return options


def test_a_configs_own_data_is_used_and_watched(own_data, here):
    config = tiny_file(FASTER, here, **own_data)
    main(['compare', str(config), '--seeds', '1', '--out', 'out'])
    assert 'one seed cannot tell' in Path('out/results.md').read_text()
    assert 'Confusion' in next(here.glob('out/runs/*/report.html')).read_text()  # with the stock CocoMetric too
    keys = [run_key(load_config(config)), run_key(load_config(config))]
    edit_json('data/train.json', lambda coco: coco['annotations'].pop())
    keys.append(run_key(load_config(config)))
    shutil.copy('data/images/train_001.jpg', 'data/images/val_001.jpg')
    assert keys[0] == keys[1] and len({*keys, run_key(load_config(config))}) == 3

    with pytest.raises(SystemExit, match='go with --data'):
        main(['compare', str(config), '--holdout'])
    other = load_config(config, {'val_dataloader.dataset.ann_file': 'train.json'})
    with pytest.raises(ValueError, match='a and b validate on different data'):
        compare(dict(a=load_config(config), b=other), 1, Path('out'))


@pytest.mark.parametrize('gain, answer', [(0.05, 'Upgrading helps: +5.0'), (-0.05, 'hurts: -5.0'), (0, 'cannot tell')])
def test_does_upgrading_help(gain, answer, fpn_run, shapes, here, monkeypatch):
    def known(cfg, folder):
        sides.append(cfg)
        scores = runs.scores({'coco/bbox_mAP': 0.3 + (gain if cfg.model.neck.type == 'AugFPN' else 0)})
        return dict(scores=scores, curve=[dict(epoch=1, **scores)], step_seconds=0.25, parameters=2e6)

    sides, start = [], str(fpn_run / 'run/epoch_1.pth')
    monkeypatch.setattr(runs, '_train', known)
    monkeypatch.setattr('mmdet_augfpn.experiments.compare.plot_curves', Mock())
    if gain:
        monkeypatch.setattr(runs, 'score', lambda *args: [Mock(metrics={'coco/bbox_mAP': 0.32})])
    main(['compare', str(fpn_run / 'run/tiny.py'), start, '--seeds', '2', '--out', 'out'])
    said = Path('out/results.md').read_text()
    assert answer in said and ('Both ended below' in said) == (gain < 0) and ('has AP 32.0' in said) == bool(gain)
    before = json.loads(Path('out/results.json').read_text())['tiny']['before']
    assert f'has AP {before["AP"]:.1f}' in said
    fpn, upgraded = sides[:2]
    assert (fpn.model.neck.type, upgraded.model.neck.type) == ('FastFPN', 'AugFPN')
    assert fpn.load_from == upgraded.load_from == start and fpn.train_cfg == upgraded.train_cfg
    assert fpn.train_dataloader == upgraded.train_dataloader and fpn.optim_wrapper == upgraded.optim_wrapper


def test_a_checkpoint_in_the_wrong_place_or_on_images_that_it_has_seen(fpn_run, here):
    config, start = str(fpn_run / 'run/tiny.py'), str(fpn_run / 'run/epoch_1.pth')
    for words, message in [([start], 'follows the one FPN config'), ([config, start, '--holdout'], 'been trained on')]:
        with pytest.raises(SystemExit, match=message):
            main(['compare', *words])


def test_the_figures_of_pascal_voc():
    metrics = {'pascal_voc/mAP': 0.5, 'pascal_voc/AP50': 0.75}
    assert runs.scores(metrics) == dict(AP=50, AP50=75, APs=None, APm=None, APl=None)


def test_a_run_that_diverges_is_named(here, monkeypatch):
    monkeypatch.setattr(runs, 'train', Mock(side_effect=FloatingPointError('no loss')))
    with pytest.raises(FloatingPointError, match='In the run seed0: no loss'):
        runs.run_once({}, Path('seed0'))


def test_workers_share_the_threads_and_each_result_has_its_folder(monkeypatch):
    def pool(jobs, context, start, arguments):
        start(*arguments)
        return ThreadPoolExecutor(jobs)

    monkeypatch.setattr(runs, 'ProcessPoolExecutor', pool)
    monkeypatch.setattr(runs, 'run_once', lambda settings, folder: settings)
    for name in ('torch', 'signal', 'take_device'):
        monkeypatch.setattr(runs, name, Mock(get_num_threads=lambda: 7))
    assert sorted(runs.run_all([(1, 'a'), (2, 'b'), (3, 'c')], jobs=2)) == [('a', 1), ('b', 2), ('c', 3)]
    runs.torch.set_num_threads.assert_called_once_with(3)
    runs.signal.signal.assert_called_once_with(runs.signal.SIGINT, runs.signal.SIG_IGN)
    runs.take_device.assert_called_once()
