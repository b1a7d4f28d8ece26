"""A run owns its folder."""

import os
import pickle
import shutil
from pathlib import Path

import pytest
from commands import NO_VALIDATION, augfpn, checkpoints, contents, edit_json, train
from mmdet.registry import DATASETS
from mmengine import Config
from mmengine.hooks import Hook
from toy import toy

from mmdet_augfpn import engine
from mmdet_augfpn.config import load_config
from mmdet_augfpn.data.shapes import write_shapes
from mmdet_augfpn.engine.folder import RunFolder
from mmdet_augfpn.engine.starting import starting_checkpoint


def test_a_second_run_gets_a_sibling_and_resume_finds_each_by_its_data(mine, shapes):
    other = shutil.copytree(shapes, 'other')
    for data in (shapes, other):
        train(mine, data, options=NO_VALIDATION)
    second = contents('work_dirs/tiny_2')
    train(mine, shapes, '--resume', epochs=2, options=NO_VALIDATION)
    assert checkpoints('work_dirs/tiny') == ['epoch_1.pth', 'epoch_2.pth'] and contents('work_dirs/tiny_2') == second

    Path(other).rename('moved')
    train(mine, 'moved', '--resume', epochs=2, options=[*NO_VALIDATION, 'model.neck.type=FastFPN'])
    assert checkpoints('work_dirs/tiny_2') == ['epoch_1.pth', 'epoch_2.pth']
    with pytest.raises(SystemExit, match='another optim_wrapper.optimizer.lr.*--work-dir work_dirs/tiny '):
        train(mine, shapes, '--resume', options=['optim_wrapper.optimizer.lr=0.5'])
    train(mine, shapes, '--resume', options=[*NO_VALIDATION, 'model.rpn_head.anchor_generator.scales=[2]'])
    assert sorted(path.name for path in Path('work_dirs').iterdir()) == ['tiny', 'tiny_2', 'tiny_3']


@pytest.mark.parametrize('left', ['last_checkpoint', 'epoch_3.pth', 'iter_50.pth', 'best_x_epoch_1.pth'])
@pytest.mark.parametrize('how', [['--work-dir', 'run'], ['--cfg-options', 'work_dir=run']])
def test_a_named_folder_that_is_taken_is_refused(mine, shapes, left, how):
    Path('run').mkdir()
    Path('run', left).write_text('mine')
    with pytest.raises(SystemExit, match='holds a run already.*--resume'):
        augfpn('train', mine, '--data', shapes, *how)
    assert contents('run') == {Path('run', left): b'mine'}


def test_checkpoints_that_go_elsewhere_make_the_folder_taken_too(mine, shapes):
    Path('store/tiny').mkdir(parents=True)
    Path('store/tiny/e01.pth').write_text('mine')
    hook = 'default_hooks.checkpoint.out_dir=store', 'default_hooks.checkpoint.filename_tmpl=e{:02}.pth'
    for flags, epochs in ([], 1), (['--resume'], 2):
        train(mine, shapes, *flags, epochs=epochs, options=[*hook, *NO_VALIDATION])
    assert Path('store/tiny/e01.pth').read_text() == 'mine' and checkpoints('store/tiny_2') == ['e01.pth', 'e02.pth']


def test_a_folder_in_use_is_refused_or_passed_over(mine, shapes):
    with RunFolder(Path('work_dirs/tiny'), {}).locked():
        for flags in [], ['--resume']:
            with pytest.raises(SystemExit, match='Another process'):
                train(mine, shapes, '--work-dir', 'work_dirs/tiny', *flags)
        train(mine, shapes, options=NO_VALIDATION)
    assert not checkpoints('work_dirs/tiny') and checkpoints('work_dirs/tiny_2') == ['epoch_1.pth']


def test_the_users_files_in_the_folder_stay_and_a_failed_start_does_not_take_it(mine, shapes):
    before = contents('.')
    with pytest.raises(SystemExit, match='tiny.py.*AugFNP'):
        train(mine, shapes, '--work-dir', '.', options=['model.neck.type=AugFNP'])
    for flags, epochs in ([], 1), (['--resume'], 2):
        train(mine, shapes, '--work-dir', '.', *flags, epochs=epochs, options=NO_VALIDATION)
    assert before.items() <= contents('.').items()
    stored = Config.fromfile('tiny_2.py')
    assert (stored.train_cfg.max_epochs, stored.resume, stored.load_from) == (2, False, None)


@pytest.mark.parametrize('route', ['again', '--augfpn', 'swap', 'upgrade'])
def test_a_config_that_names_its_run_does_not_destroy_it(route, fpn_run, here):
    before, config, flags = contents(fpn_run / 'run'), fpn_run / 'run/tiny.py', []
    if route == 'swap':
        augfpn('swap', config, '-o', 'new.py')
        config = 'new.py'
    elif route == 'upgrade':
        augfpn('upgrade', config, fpn_run / 'run/epoch_1.pth', '--out', 'new')
        config = 'new/augfpn.py'
    elif route == '--augfpn':
        flags = ['--augfpn']
    augfpn('train', config, *flags, '--cfg-options', *NO_VALIDATION)
    assert contents(fpn_run / 'run') == before
    folder = {'again': fpn_run / 'run_2', '--augfpn': 'tiny_augfpn', 'swap': 'new', 'upgrade': 'augfpn'}[route]
    assert checkpoints(Path('work_dirs', folder)) == ['epoch_1.pth']


def test_a_stored_config_resumes_its_own_folder_wherever_that_is(fpn_run, here):
    before = contents(fpn_run / 'run')
    shutil.copytree(fpn_run / 'run', 'копия')
    augfpn('train', 'копия/tiny.py', '--resume', '--cfg-options', 'train_cfg.max_epochs=2', *NO_VALIDATION)
    assert checkpoints('копия') == ['epoch_1.pth', 'epoch_2.pth'] and contents(fpn_run / 'run') == before
    assert Path('копия/tiny.py').read_bytes() == before[fpn_run / 'run/tiny.py']


@pytest.mark.parametrize('encoding', ['utf-8', 'cp1251', 'cp932'])
def test_the_pointer_may_come_from_any_system(encoding, tmp_path):
    for name in 'epoch_2.pth', 'epoch_9.pth', 'epoch_10.pth':
        (tmp_path / name).touch()
    folder = RunFolder(tmp_path, {})
    assert folder.latest_checkpoint().name == 'epoch_10.pth'
    (tmp_path / 'last_checkpoint').write_text('D:\\Работа\\run\\epoch_2.pth', encoding=encoding)
    assert folder.latest_checkpoint() == tmp_path / 'epoch_2.pth'


def test_resuming_from_an_earlier_checkpoint_is_a_new_run(mine, shapes):
    train(mine, shapes, '--work-dir', 'run', epochs=2, options=NO_VALIDATION)
    before = contents('run')
    with pytest.raises(SystemExit, match='holds a run already'):
        train(mine, shapes, '--work-dir', 'run', '--resume', 'run/epoch_1.pth', epochs=2)
    train(mine, shapes, '--resume', 'run/epoch_1.pth', epochs=2, options=NO_VALIDATION)
    assert contents('run') == before and checkpoints('work_dirs/tiny') == ['epoch_2.pth']
    train(mine, shapes, '--resume', 'run/epoch_2.pth', epochs=3, options=NO_VALIDATION)
    assert checkpoints('run')[-1] == 'epoch_3.pth'


@pytest.mark.parametrize(
    'change, option, message',
    [
        (lambda coco: coco['categories'][0].update(id=7), 'log_level=INFO', 'classes have changed'),
        (lambda coco: coco['categories'].append(dict(id=7, name='star')), 'log_level=INFO', 'classes have changed'),
        (lambda coco: None, 'model.roi_head.bbox_roi_extractor.finest_scale=9', 'finest_scale is 9, not 56'),
        (lambda coco: None, 'optim_wrapper.optimizer.type=RMSprop', 'optimizer.type has changed'),
    ],
)
def test_resuming_as_another_model_is_refused(change, option, message, fpn_run, shapes, here):
    def apply(coco):
        first = coco['categories'][0]['id']
        change(coco)
        for annotation in coco['annotations']:
            if annotation['category_id'] == first:
                annotation['category_id'] = coco['categories'][0]['id']

    shutil.copytree(fpn_run / 'run', 'run'), shutil.copytree(shapes, 'data')
    edit_json('data/train.json', apply)
    before = contents('run')
    with pytest.raises(SystemExit, match=f'{message}.*load_from='):
        train(fpn_run / 'run/tiny.py', 'data', '--work-dir', 'run', '--resume', epochs=2, options=[option])
    assert before.items() <= contents('run').items() and checkpoints('run') == ['epoch_1.pth']


def test_with_nothing_to_resume_load_from_is_kept(fpn_run, shapes, here, capsys):
    start = fpn_run / 'run/epoch_1.pth'
    train(fpn_run / 'tiny.py', shapes, '--resume', '--augfpn', options=[f'load_from={start}', *NO_VALIDATION])
    said = capsys.readouterr().out
    assert 'no checkpoint of this model and data to resume' in said and f'Load checkpoint from {start}' in said
    assert 'M6 starts at zero' in said


def test_weights_alone_cannot_be_resumed(fpn_run, shapes, here):
    augfpn('export', fpn_run / 'run/epoch_1.pth', '-o', 'weights.pth')
    with pytest.raises(SystemExit, match='no run to resume.*load_from=weights.pth'):
        train(fpn_run / 'run/tiny.py', shapes, '--work-dir', 'run', '--resume', 'weights.pth')


def test_a_resumed_run_validates_on_the_images_that_it_held_out(mine):
    held = []
    for images, epochs in (5, 1), (12, 2):
        write_shapes(Path('data'), train=images, val=0)
        Path('data/val.json').unlink()
        train(mine, 'data', '--resume', epochs=epochs)
        stored = Config.fromfile('work_dirs/tiny/tiny.py')
        train_set, val_set = (DATASETS.build(stored[f'{split}_dataloader'].dataset) for split in ('train', 'val'))
        held.append([val_set.get_data_info(index)['img_path'] for index in range(len(val_set))])
    assert held[0] == held[1] and len(train_set) == 11
    augfpn('test', mine, 'work_dirs/tiny/epoch_2.pth', '--data', shutil.copytree('data', 'copy'), '--out', 'found.pkl')
    scored = [found['img_path'] for found in pickle.loads(Path('found.pkl').read_bytes())]
    assert [Path(path).name for path in scored] == [Path(path).name for path in held[0]]


def test_resume_leaves_the_run_of_a_config_with_a_numbered_name_alone(mine, shapes):
    shutil.copy(mine, 'tiny_2.py')
    for config in mine, 'tiny_2.py':
        train(config, shapes, options=NO_VALIDATION)
    other = contents('work_dirs/tiny_2')
    train(mine, shapes, '--resume', epochs=2, options=NO_VALIDATION)
    assert contents('work_dirs/tiny_2') == other and checkpoints('work_dirs/tiny')[-1] == 'epoch_2.pth'
    for option in 'param_scheduler.0.end=9', 'optim_wrapper.accumulative_counts=2', 'load_from=start.pth':
        with pytest.raises(SystemExit, match=f'another {option.partition("=")[0]}'):
            train(mine, shapes, '--resume', epochs=2, options=[option])
    with pytest.raises(SystemExit, match='max_epochs=2, and this config only 1'):
        augfpn('train', mine, '--data', shapes, '--resume')


def test_a_copy_of_a_whole_project_resumes_its_own_run(mine, shapes, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(shapes, Path('first/data')).parent)
    train(f'../{mine}', 'data', options=NO_VALIDATION)
    monkeypatch.chdir(shutil.copytree('.', '../second'))
    for _ in range(2):
        train(f'../{mine}', 'data', '--resume', epochs=2, options=NO_VALIDATION)
    assert checkpoints('work_dirs/tiny') == ['epoch_1.pth', 'epoch_2.pth']
    assert checkpoints('../first/work_dirs/tiny') == ['epoch_1.pth'] and 'at its end' in capsys.readouterr().out


def test_of_equal_runs_resume_takes_the_one_whose_data_is_in_place_then_the_newest(mine, shapes):
    for data in shapes, shapes, shutil.copytree(shapes, 'gone'):
        train(mine, data, options=NO_VALIDATION)
    shutil.rmtree('gone')
    train(mine, shapes, '--resume', epochs=2, options=NO_VALIDATION)
    assert [path.parent.name for path in Path('work_dirs').glob('*/epoch_2.pth')] == ['tiny_2']


@pytest.mark.parametrize('kept', [['epoch_1.pth'], ['epoch_1.pth', 'last_checkpoint']])
def test_a_backup_that_is_resumed_from_stays(kept, fpn_run, here):
    Path('keep').mkdir()
    for name in kept:
        shutil.copy(fpn_run / 'run' / name, 'keep')
    before = contents('keep')
    changes = {'resume': True, 'load_from': 'keep/epoch_1.pth', 'work_dir': 'fresh', 'train_cfg.max_epochs': 2}
    load_config(fpn_run / 'run/tiny.py', changes | {'default_hooks.checkpoint.max_keep_ckpts': 1}).dump('again.py')
    augfpn('train', 'again.py', '--cfg-options', *NO_VALIDATION)
    assert contents('keep') == before and checkpoints('fresh') == ['epoch_2.pth']


def test_a_run_without_a_checkpoint_starts_again_and_one_that_lost_them_does_not(mine, shapes):
    with pytest.raises(SystemExit, match='No checkpoint is good yet'):
        train(mine, shapes, options=['model.rpn_head.loss_cls.loss_weight=1e999'])
    with pytest.raises(SystemExit, match='no checkpoint: start it again'):
        train(mine, shapes, '--work-dir', 'work_dirs/tiny')
    with pytest.raises(SystemExit, match='another model.rpn_head.loss_cls.loss_weight'):
        train(mine, shapes, '--resume')
    train(mine, shapes, '--resume', '--work-dir', 'work_dirs/tiny', options=NO_VALIDATION)
    Path('work_dirs/tiny/epoch_1.pth').unlink()
    with pytest.raises(SystemExit, match='are gone'):
        train(mine, shapes, '--resume', '--work-dir', 'work_dirs/tiny')


@pytest.mark.parametrize('work_dir, resume', [(None, False), ('work_dirs/run', False), (None, True), (None, 'latest')])
def test_a_run_holds_its_folders_lock_and_clears_what_a_killed_one_left(work_dir, resume, here):
    class Second(Hook):
        def after_train(self, runner):
            with pytest.raises(BlockingIOError), RunFolder(folder, {}).locked():
                pass
            checked.append(Path(runner.work_dir))

    folder, checked = Path('work_dirs/run'), []
    if resume:
        engine.train(toy(epochs=1))
    folder.mkdir(parents=True, exist_ok=True)
    (partial := folder / f'.{"0" * 32}.partial.pth').touch()
    engine.train(toy(epochs=2), work_dir, f'{folder}/epoch_1.pth' if resume == 'latest' else resume, hooks=[Second()])
    assert checked == [here / folder] and not partial.exists()


def test_a_run_goes_on_in_its_folder_from_its_latest_checkpoint_whatever_it_started_from(here):
    engine.train(toy(epochs=1), 'first')
    engine.train(toy(epochs=1, load_from='first/epoch_1.pth'), 'second')
    assert engine.train(toy(epochs=2), resume='second/epoch_1.pth').work_dir == str(here / 'second')


def test_the_checkpoint_that_a_command_will_start_from(here):
    def start(work_dir=None, resume=False, **options):
        found = starting_checkpoint(toy(), options, work_dir, resume, None)
        return found and Path(found.name).resolve().relative_to(here).as_posix()

    for epochs in (1, 2):
        engine.train(toy(epochs))
    first, second = 'work_dirs/run/epoch_1.pth', 'work_dirs/run_2/epoch_2.pth'
    os.utime(first, (0, 0))
    assert (start(), start(resume=True), start('work_dirs/run', True), start(resume=first)) == (
        None,
        second,
        first,
        first,
    )
    assert (start(load_from=first), start('new', True, load_from=first)) == (first, first)
    Path(first).write_text('damaged')
    assert start(resume=first) is None
