import json
import pickle
import shutil

import pytest
import torch
from helpers import FASTER, MASK, build, tiny_file
from mmengine import MessageHub

from mmdet_augfpn.cli import main
from mmdet_augfpn.config import load_config, write_override

NO_DOWNLOAD = ['--cfg-options', 'model.backbone.init_cfg=None']


def augfpn(*args):
    main(list(map(str, args)))


@pytest.fixture(scope='module')
def run(shapes, tmp_path_factory):
    """The config and checkpoint of a tiny Mask R-CNN, trained with --augfpn."""
    folder = tmp_path_factory.mktemp('run')
    config = tiny_file(MASK, folder, **{'model.test_cfg.rcnn.score_thr': 0.0})
    augfpn('train', config, '--augfpn', '--data', shapes, '--work-dir', folder, '--amp', '--auto-scale-lr')
    augfpn('swap', config, '-o', folder / 'swapped.py')
    return folder / 'swapped.py', folder / 'epoch_1.pth'


def test_resume_and_test(run, shapes, tmp_path):
    augfpn(
        'train',
        run[0],
        '--data',
        shapes,
        '--work-dir',
        tmp_path,
        '--resume',
        run[1],
        '--cfg-options',
        'train_cfg.max_epochs=2',
    )
    assert [path.name for path in tmp_path.glob('*.pth')] == ['epoch_2.pth']
    augfpn(
        'test', *run, '--data', shapes, '--work-dir', tmp_path, '--out', tmp_path / 'found.pkl', '--show-dir', 'shown'
    )
    assert len(pickle.loads((tmp_path / 'found.pkl').read_bytes())) == len(list(tmp_path.glob('*/shown/*'))) == 2


def test_test_time_augmentation(shapes, tmp_path):
    config = tiny_file(FASTER, tmp_path, **{'model.test_cfg.rcnn.score_thr': 0.0})
    common = '--augfpn', '--data', shapes, '--work-dir', tmp_path
    augfpn('train', config, *common)
    augfpn('test', config, tmp_path / 'epoch_1.pth', *common, '--tta', '--out', tmp_path / 'found.pkl')
    assert len(pickle.loads((tmp_path / 'found.pkl').read_bytes())[0]['pred_instances']['scores']) > 20
    assert 'test/coco/bbox_mAP' in MessageHub.get_current_instance().log_scalars


def test_the_input_config_is_not_overwritten_and_a_wrong_one_is_refused(run, shapes, tmp_path):
    config = tiny_file(MASK, tmp_path)
    text = config.read_text()
    augfpn('train', config, '--data', shapes, '--work-dir', tmp_path)
    with pytest.raises(SystemExit, match='does not fit.*work dir'):
        augfpn('test', config, run[1], '--data', shapes, '--work-dir', tmp_path)
    assert config.read_text() == text
    with pytest.raises(SystemExit, match='tiny.py.*AugFNP'):
        augfpn('train', config, '--data', shapes, '--work-dir', tmp_path, '--cfg-options', 'model.neck.type=AugFNP')


def test_errors_are_short_and_say_what_to_do(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for args, message in [
        (['faster_rcnn_augfpn_r50'], 'data/coco.*--data DIR'),
        (['configs/faster_rcnn_augfpn_r50.py', '--data', '.'], 'no COCO annotation file'),
        (['faster_rcnn'], 'There is no config.*faster_rcnn_augfpn_r50'),
    ]:
        with pytest.raises(SystemExit, match=message):
            augfpn('train', *args)
    assert not list(tmp_path.iterdir())


def test_detect_survives_a_bad_image_and_results_stand_alone(run, shapes, tmp_path):
    for name, source in {'a/x.jpg': 'val_001.jpg', 'b/x.jpg': 'val_002.jpg'}.items():
        (tmp_path / 'in' / name).parent.mkdir(parents=True)
        shutil.copy(shapes / 'images' / source, tmp_path / 'in' / name)
    (tmp_path / 'in' / 'a' / 'empty.jpg').touch()
    with pytest.raises(SystemExit, match='1 of 3.*empty.jpg'):
        augfpn('detect', *run, tmp_path / 'in', '-o', tmp_path / 'all', '--min-score', 0)
    augfpn('detect', *run, tmp_path / 'in/b/x.jpg', '-o', tmp_path / 'one', '--min-score', 0)
    everything, alone = (json.loads((tmp_path / out / 'detections.json').read_text()) for out in ('all', 'one'))
    assert 'error' in everything[0] and everything[2] == alone[0]
    assert {'disc', 'square', 'triangle'} >= {found['label'] for found in alone[0]['detections']} != set()
    assert len(list((tmp_path / 'all').rglob('*.jpg'))) == 2 and 'mask' in alone[0]['detections'][0]


def test_explain_gates(run, shapes, tmp_path):
    augfpn('explain', *run, '--data', shapes, '-o', tmp_path, '--min-score', 0, '--pictures', 1)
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


@pytest.mark.parametrize('name', ['yolo_crossgrid_mobilenetv2', 'faster_rcnn_augfpn_crossgrid_r50'])
def test_anchors_prints_lines_that_work_in_a_config(name, shapes, tmp_path, capsys):
    def rows():
        text = capsys.readouterr().out
        return text, {
            line.split()[0]: line.split()[1:] for line in text.splitlines() if line.startswith(('current', 'fitted'))
        }

    augfpn('anchors', name, '--data', shapes, '-o', tmp_path)
    text, before = rows()
    write_override(tmp_path / 'new.py', name, load_config(name), [])
    with open(tmp_path / 'new.py', 'a') as file:
        file.write(text[text.index('anchors = ') : text.index('The plot')])
    augfpn('anchors', tmp_path / 'new.py', '--data', shapes, '-o', tmp_path)
    assert rows()[1]['current'] == before['fitted'] and float(before['fitted'][1]) > float(before['current'][1])
    model = build(load_config(tmp_path / 'new.py', {'model.backbone.init_cfg': None}))
    head = getattr(model, 'rpn_head', None) or model.bbox_head
    assert torch.equal(
        head.assigner.anchor_sizes[0], head.prior_generator.base_anchors[0].view(-1, 2, 2).diff(dim=1)[:, 0]
    )
    assert (tmp_path / 'anchors.png').exists()


def test_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr('mmdet_augfpn.models.hub_weights.HubWeights.__call__', lambda *args: None)
    augfpn('demo', '-o', tmp_path, '--epochs', 2, '--images', 8)
    said = capsys.readouterr()
    assert said.out.startswith('AP ') or '\nAP ' in said.out
    assert '8/8' in said.err and len(list((tmp_path / 'pictures').glob('*.jpg'))) == 1
