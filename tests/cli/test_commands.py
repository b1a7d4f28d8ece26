import pickle
import shutil
from pathlib import Path

import pytest
import torch
from commands import augfpn, contents, detected, edit_json, train
from helpers import MASK, build, tiny_file
from mmengine import MessageHub
from mmengine.visualization import Visualizer

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.swap_report import Report

NO_DOWNLOAD = ['--cfg-options', 'model.backbone.init_cfg=None']
PURE_PYTHON = """
from mmcv.transforms import LoadImageFromFile
from mmdet.datasets import CocoDataset
from mmdet.datasets.transforms import LoadAnnotations, PackDetInputs, Resize
from mmdet.models import FCOS, FPN, DetDataPreprocessor, FCOSHead, ResNet
from mmengine.dataset import DefaultSampler
from mmengine.runner import EpochBasedTrainLoop, TestLoop
from torch.nn import BatchNorm2d
from torch.optim import SGD

default_scope = None
model = dict(
    type=FCOS,
    data_preprocessor=dict(type=DetDataPreprocessor, mean=[128] * 3, std=[64] * 3, pad_size_divisor=32),
    backbone=dict(type=ResNet, depth=18, base_channels=4, norm_cfg=dict(type=BatchNorm2d)),
    neck=dict(type=FPN, in_channels=[4, 8, 16, 32], out_channels=8, start_level=1, num_outs=5),
    bbox_head=dict(type=FCOSHead, num_classes=80, in_channels=8, feat_channels=8, stacked_convs=1, norm_cfg=None),
    test_cfg=dict(nms_pre=20, score_thr=0, nms=dict(type='nms', iou_threshold=0.5), max_per_img=5),
)
steps = [dict(type=LoadImageFromFile), dict(type=LoadAnnotations)]
steps += [dict(type=Resize, scale=(64, 64)), dict(type=PackDetInputs)]
train_dataloader = dict(batch_size=2, sampler=dict(type=DefaultSampler), dataset=dict(type=CocoDataset, pipeline=steps))
test_dataloader = dict(batch_size=1, sampler=dict(type=DefaultSampler), dataset=dict(type=CocoDataset, pipeline=steps))
train_cfg, test_cfg = dict(type=EpochBasedTrainLoop, max_epochs=1), dict(type=TestLoop)
optim_wrapper = dict(optimizer=dict(type=SGD, lr=1e-5))
"""


@pytest.fixture(scope='module')
def run(shapes, tmp_path_factory):
    """The config and checkpoint of a tiny Mask R-CNN, trained with --augfpn."""
    folder = tmp_path_factory.mktemp('run')
    config = tiny_file(MASK, folder, **{'model.test_cfg.rcnn.score_thr': 0.0})
    augfpn('train', config, '--augfpn', '--data', shapes, '--work-dir', folder, '--amp', '--auto-scale-lr')
    augfpn('swap', config, '-o', folder / 'swapped.py')
    return folder / 'swapped.py', folder / 'epoch_1.pth'


def test_errors_are_short_and_say_what_to_do(here):
    for args, message in [
        (['faster_rcnn_augfpn_r50'], 'data/coco.*--data DIR'),
        (['configs/faster_rcnn_augfpn_r50.py', '--data', '.'], 'no COCO annotation file'),
        (['faster_rcnn'], 'There is no config.*faster_rcnn_augfpn_r50'),
    ]:
        with pytest.raises(SystemExit, match=message):
            augfpn('train', *args)
    assert not list(here.iterdir())


def test_explain_gates_on_data_with_other_classes(run, shapes, tmp_path, tmp_path_factory):
    data = shutil.copytree(shapes, tmp_path_factory.mktemp('more') / 'data')
    edit_json(data / 'train.json', lambda coco: coco['categories'].append(dict(id=7, name='star')))
    augfpn('explain', *run, '--data', data, '-o', tmp_path, '--min-score', 0, '--pictures', 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ['gates_by_size.png', 'val_001.jpg.levels.png']


def test_yolo_trains_logs_unmatched_and_explains(shapes, tmp_path, capsys):
    config = 'yolo_crossgrid_mobilenetv2_quick'
    augfpn(
        'train',
        config,
        '--data',
        shapes,
        '--work-dir',
        tmp_path,
        *NO_DOWNLOAD,
        'train_cfg.max_epochs=1',
        'param_scheduler=None',
    )
    assert 'unmatched: 0.0' in next(tmp_path.glob('*/*.log')).read_text()
    augfpn('explain', config, tmp_path / 'epoch_1.pth', '--data', shapes, '-o', tmp_path / 'out', '--pictures', 1)
    assert [path.name for path in (tmp_path / 'out').iterdir()] == ['val_001.jpg.cells.png']
    with pytest.raises(SystemExit, match='works on labelled objects'):
        augfpn('explain', tmp_path / 'epoch_1.pth', shapes / 'images', '-o', tmp_path / 'out')


@pytest.mark.parametrize('name', ['yolo_crossgrid_mobilenetv2', 'faster_rcnn_augfpn_crossgrid_r50'])
def test_anchors_writes_a_config_that_works(name, shapes, tmp_path, here, capsys):
    def rows():
        text = capsys.readouterr().out
        return {
            line.split()[0]: line.split()[1:] for line in text.splitlines() if line.startswith(('current', 'fitted'))
        }

    augfpn('anchors', name, '--data', shapes, '-o', 'new.py')
    before = rows()
    with pytest.raises(SystemExit, match='exists already'):
        augfpn('anchors', name, '--data', 'nowhere', '-o', 'new.py')
    augfpn('anchors', tmp_path / 'new.py', '--data', shapes, '-o', tmp_path)
    assert rows()['current'] == before['fitted'] and float(before['fitted'][1]) > float(before['current'][1])
    model = build(load_config(tmp_path / 'new.py', {'model.backbone.init_cfg': None}))
    head = getattr(model, 'rpn_head', None) or model.bbox_head
    assert torch.equal(
        head.assigner.anchor_sizes[0], head.prior_generator.base_anchors[0].view(-1, 2, 2).diff(dim=1)[:, 0]
    )
    assert (tmp_path / 'anchors.png').exists()


def test_test_dumps_and_draws_under_any_class_name(run, shapes, here):
    def rename(coco):
        coco['categories'][0]['name'], coco['categories'][1]['name'] = names[:2]

    names, checkpoint = ('$5 \\bad{ $', '螺母', 'triangle'), torch.load(run[1])
    checkpoint['meta']['dataset_meta']['classes'] = names
    torch.save(checkpoint, 'renamed.pth')
    shutil.copytree(shapes, 'data')
    edit_json('data/val.json', rename)
    Path('data/images/train_001.jpg').unlink()  # only what is scored is read
    threshold = 'default_hooks.visualization.score_thr=0'
    augfpn(
        'test', 'renamed.pth', '--data', 'data', '--out', 'found.pkl', '--show-dir', 'shown', '--cfg-options', threshold
    )
    assert len(pickle.loads(Path('found.pkl').read_bytes())) == len(list(here.glob('work_dirs/test/*/shown/*'))) == 2
    assert Visualizer.get_current_instance().dataset_meta['classes'] == [names[0], 'class 1', names[2]]


def test_a_stored_config_follows_the_data(mine, shapes):
    shutil.copytree(shapes, 'data')
    train(mine, 'data', '--work-dir', 'run')
    edit_json('data/val.json', lambda coco: coco.update(images=coco['images'][:1], annotations=coco['annotations'][:1]))
    for number, config in enumerate([[], ['run/tiny.py']]):
        augfpn('test', *config, 'run/epoch_1.pth', '--out', f'{number}.pkl')
        assert len(pickle.loads(Path(f'{number}.pkl').read_bytes())) == 1


def test_test_time_augmentation(fpn_run, run, here):
    augfpn('test', fpn_run / 'run/epoch_1.pth', '--tta', '--out', 'found.pkl')
    assert len(pickle.loads(Path('found.pkl').read_bytes())[0]['pred_instances']['scores']) > 20
    assert 'test/coco/bbox_mAP' in MessageHub.get_current_instance().log_scalars
    with pytest.raises(SystemExit, match='boxes only.*masks'):
        augfpn('test', run[1], '--tta')


def test_a_file_needs_the_same_swap_as_in_training(run, shapes, here):
    command = ['test', run[0].with_name('tiny.py'), run[1], '--data', shapes]
    with pytest.raises(SystemExit, match="model.neck.type is 'FPN', not 'AugFPN'"):
        augfpn(*command)
    augfpn(*command, '--augfpn')


def test_detect_keeps_equal_names_apart_and_writes_masks(run, shapes, here):
    for name, source in {'a/x.jpg': 'val_001.jpg', 'b/x.jpg': 'val_002.jpg'}.items():
        Path('in', name).parent.mkdir(parents=True)
        shutil.copy(shapes / 'images' / source, Path('in', name))
    found = detected(*run, 'in', out='in/out')
    assert {'disc', 'square', 'triangle'} >= {one['label'] for one in found} and found[0]['mask']['size'] == [192, 192]
    assert detected(*run, 'in', out='in/out') == found
    assert sorted(Path('in/out').rglob('*.jpg')) == [Path('in/out', one, 'x.jpg.detections.jpg') for one in 'ab']


def test_a_pure_python_config_trains_swapped_on_a_folder_and_its_checkpoint_stands_alone(shapes, here):
    Path('pure.py').write_text(PURE_PYTHON)
    augfpn('train', 'pure.py', '--augfpn', '--data', shapes, '--work-dir', 'run')
    found = detected('run/epoch_1.pth', shapes / 'images/val_001.jpg', out='a')
    assert found == detected('run/pure.py', 'run/epoch_1.pth', shapes / 'images/val_001.jpg', out='b')


def test_a_module_that_cannot_be_imported_says_why(mine):
    Path('my_layers.py').write_text('import absent_package')
    Path('own.py').write_text(f"_base_ = {mine!r}\ncustom_imports = dict(imports=['my_layers'])")
    with pytest.raises(SystemExit, match="own.py.*No module named 'absent_package'"):
        augfpn('swap', 'own.py', '-o', 'new.py')


def test_demo_twice(here, monkeypatch, capsys):
    monkeypatch.setattr('mmdet_augfpn.models.hub_weights.HubWeights.__call__', lambda *args: None)
    Path('work_dirs/demo/data').mkdir(parents=True)
    with pytest.raises(SystemExit, match='not empty'):
        augfpn('demo', '-o', 'work_dirs/demo')
    augfpn('demo', '--epochs', 2, '--images', 8)
    said = capsys.readouterr()
    assert '\nAP ' in said.out and 'Epoch 2/2' in said.out
    assert len(list(here.glob('work_dirs/demo_2/pictures/*.jpg'))) == 1 and not contents('work_dirs/demo')


@pytest.mark.parametrize(
    'flags, lines', [([], ['changed 2 more to their faster equals']), (['--verbose'], ['a -> FastA', 'b -> FastB'])]
)
def test_upgrade_only_counts_the_faster_modules(flags, lines, here, monkeypatch, capsys):
    monkeypatch.setattr('mmdet_augfpn.cli.upgrade.upgrade', lambda *_: Report(lines=['c', 'a -> FastA', 'b -> FastB']))
    augfpn('upgrade', 'a.py', 'a.pth', '-o', 'new', *flags)
    assert capsys.readouterr().out.splitlines()[:-1] == ['c', *lines]


def test_explain_passes_over_an_odd_file(run, here, capsys):
    Path('empty.jpg').touch()
    augfpn('explain', run[1], 'empty.jpg')
    said = capsys.readouterr()
    assert 'empty.jpg: it is empty' in said.err and 'Wrote 0 pictures' in said.out
